"""Reports of real runs, from the config to a compiled LaTeX document."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, run_cli, write_config
from support.result_factories import (
    UNSAFE_TEXT,
    assert_latex_compiles,
    requires_latex,
    write_latex_document,
)

from cofipoints.models.registry import BUILT_IN_METHODS

CUSTOM_METHOD_SOURCE = """
import numpy as np
from cofipoints import Factors, Method


class Sketch(Method):
    label = "Sketched co-counts"

    def ranker(self):
        matrix = self.train.matrix.astype(np.float32)
        projection = np.random.default_rng(self.seed).normal(size=(matrix.shape[0], 64))
        items = (matrix.T @ projection).astype(np.float32)
        biases = [np.zeros(count, np.float32) for count in matrix.shape]
        return Factors(matrix @ items, items, *biases)
"""


@requires_latex
def test_report_of_custom_method_on_two_datasets_compiles_in_paper(clicks):
    Path("sketch.py").write_text(CUSTOM_METHOD_SOURCE)
    methods = {"poprank": {}, "ease": {"reg": [10, 100]}, "sketch:Sketch": {}}
    data = ["demo", {"path": clicks.name}]
    run_cli("run", write_config(methods, data=data, seed=[0, 1, 2], split={"copies": 1}))
    report = Path("results/c/report")
    figures = "".join(
        rf"\begin{{figure}}\includegraphics{{{path.as_posix()}}}\caption{{Time.}}\end{{figure}}"
        for path in report.glob("time-*.pdf")
    )
    assert figures.count("caption") == 2
    assert_latex_compiles(write_latex_document(rf"\input{{{report.as_posix()}/table}}{figures}"))

    table = (report / "tables/all-results.tex").read_text()
    assert table.count(r"\begin{tabular}") == 1 and "3 seeds" in table
    assert "relative improvement of Sketched co-counts over the best baseline" in table
    summary = pd.concat(map(pd.read_csv, Path("results/c").glob("*/summary.csv")))
    expected = summary[summary["method"] == "sketch:Sketch"]
    line = next(line for line in table.splitlines() if line.startswith("Sketched"))
    actual = sorted(map(float, re.findall(r"\d\.\d{4}", line)))
    assert actual == pytest.approx(sorted(expected["mean"]), abs=5.1e-5)
    assert (expected.query("metric == 'ndcg@5'")["std"] > 0).all()


def test_report_regenerates_derived_files_without_training():
    methods = {"poprank": {}, "ease": {}}
    run_cli("run", write_config(methods, split={"copies": 2}, study={"ease.reg": [10, 100]}))
    names = ["summary.csv", "table.md", "table.tex", "study.csv", "study.png", "study.pdf"]
    expected = {name: Path("results/c", name).read_bytes() for name in names}
    for name in names:
        Path("results/c", name).unlink()
    shutil.rmtree("results/c/.store")
    run_cli("report", "results/c")
    assert {name: Path("results/c", name).read_bytes() for name in names} == expected
    study = pd.read_csv("results/c/report/study-reg.csv", keep_default_na=False)
    assert list(study["reg"]) == [""] * 5 + ["10"] * 5 + ["100"] * 5
    html = Path("results/c/report/report.html").read_text("utf-8")
    assert html.count('src="data:image/png') == 1 and "The data are synthetic" in html
    assert "http" not in re.sub(r'base64,[^"]*', "", html)


def test_run_escapes_file_name_in_terminal_output(clicks):
    clicks.rename(UNSAFE_TEXT)
    result = run_cli("run", write_config({"poprank": {}}, data={"path": UNSAFE_TEXT}))
    assert "\x1b" not in result.output and "[c]" in result.stdout


@requires_latex
def test_committed_latex_tables_compile():
    assert_latex_compiles(ROOT / "results/report/table.tex")


def test_methods_command_lists_all_methods_and_describes_one():
    assert set(BUILT_IN_METHODS) <= set(run_cli("methods").stdout.split())
    assert re.search(r"rho +0.8 .*ρ", run_cli("methods", "mf").stdout)
