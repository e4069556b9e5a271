import io
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from PIL import Image
from support.result_factories import UNSAFE_TEXT, make_results, make_row, requires_poppler

from cofipoints.report.figures import fonts, study
from cofipoints.report.figures.plots import plot_run

CURVE = [(1, 0.1), (10, 0.2), (100, 0.25)]


def plot_time(label="BPR"):
    return plot_run(make_results({"bpr": make_row("bpr", 0.2, label=label)}).run)["time"]


def test_plot_run_ignores_and_preserves_rc_params():
    expected = plot_time()
    rc_params = {"text.usetex": True, "pdf.fonttype": 3, "font.size": 30, "savefig.bbox": "tight"}
    with matplotlib.rc_context(rc_params):
        assert plot_time() == expected
        assert matplotlib.rcParams["font.size"] == 30


@requires_poppler
@pytest.mark.filterwarnings("error")
def test_plot_run_draws_any_label_and_embeds_only_truetype_fonts():
    rows = {
        "a": make_row("bpr", 0.2, label="_" + UNSAFE_TEXT * 9, curve=CURVE),
        "b": make_row("ease", 0.3),
    }
    figures = plot_run(make_results(rows, "商店 $\\frac").run)
    assert list(figures) == ["time", "curves"]
    for figure in figures.values():
        Path("figure.pdf").write_bytes(figure.pdf)
        process = subprocess.run(["pdffonts", "figure.pdf"], capture_output=True, text=True)
        font_lines = process.stdout.splitlines()[2:]
        assert font_lines and not process.stderr
        assert all("TrueType" in line and line.split()[-5] == "yes" for line in font_lines)


def test_plot_run_draws_distinct_cjk_glyphs():
    """Placeholder glyphs would give identical images."""
    first, second = (np.array(Image.open(io.BytesIO(plot_time(char).png))) for char in "中文")
    assert not np.array_equal(first, second)


def test_wrap_label_replaces_missing_glyph_with_code_point(monkeypatch):
    bundled = [font for font in font_manager.fontManager.ttflist if font.name == fonts.DEFAULT_FONT]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    monkeypatch.setattr(fonts, "find_font_family", fonts.find_font_family.__wrapped__)
    assert fonts.wrap_label("a中", 30) == "aU+4E2D"


def test_plot_study_draws_unswept_method_as_horizontal_line(monkeypatch):
    rows = {
        f"wide[reg={reg}]": make_row("bpr", mean, point={"wide.reg": reg})
        for reg, mean in [(1e-3, 0.3), (1e-7, 0.2)]
    }
    results = make_results(
        rows | {"ease": make_row("ease", 0.25)}, study={"wide.reg": [1e-3, 1e-7]}
    )
    monkeypatch.setattr(study, "render_figure", lambda figure, caption: figure)
    (axes,) = study.plot_study([results.run]).axes
    lines = {line.get_gid(): line.get_ydata() for line in axes.lines}
    assert lines["BPR"] == pytest.approx([0.2, 0.3]) and lines["EASE"] == pytest.approx([0.25] * 2)
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["1e-07", "0.001"]
    frame = pd.read_csv(io.StringIO(study.render_study_csv([results])), keep_default_na=False)
    assert frame[["method", "reg"]].to_numpy().tolist() == [
        ["wide", "0.001"],
        ["wide", "1e-07"],
        ["ease", ""],
    ]
