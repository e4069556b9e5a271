"""Factories for stored results with known metric values, and LaTeX helpers, for report tests."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cofipoints.experiment.results.storage import (
    ACTIVITY_KEY,
    MethodResult,
    Results,
    RunRecord,
    SplitSizes,
)
from cofipoints.experiment.search.choice import SearchResult

USER_COUNT = 400
UNSAFE_TEXT = "=<script>|*a*_$x^$ \\input{b}%&#[c]中é\x1b[31m.csv"
PAPER_METRICS = ["precision@5", "recall@5", "f1@5", "ndcg@5", "one-call@5"]

requires_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="requires pdflatex")
requires_poppler = pytest.mark.skipif(not shutil.which("pdffonts"), reason="requires poppler")


def make_row(method, mean, metrics=("ndcg@5",), label=None, curve=None, **fields):
    """Return a `MethodResult` of three seeds with standard deviation 0.01.

    `mean` is one value for all `metrics`, or a dictionary by metric.
    """
    search_result = curve and SearchResult(
        method="bpr",
        key="",
        code="",
        settings=[{"reg": 0.1, "epochs": curve[-1][0]}],
        metric="ndcg@5",
        score=curve[-1][1],
        curve=curve,
        edges=["reg"],
        trials=4,
        failed=0,
    )
    means = mean if isinstance(mean, dict) else dict.fromkeys(metrics, mean)
    defaults = {"point": {}, "code": "a", "train_seconds": [2.0, 3, 4], "rank_seconds": [0.5] * 3}
    return MethodResult(
        method=method,
        label=label or method.upper(),
        settings=[{}] * 3,
        choice=search_result,
        figures={metric: [value - 0.01, value, value + 0.01] for metric, value in means.items()},
        **defaults | fields,
    )


def make_results(rows, label="Shop", study=None, **fields):
    """Return `Results` whose per-user values have the first metric's mean and deviation 0.1."""
    metrics = list(next(iter(rows.values())).figures)
    defaults = {"dataset": label.lower(), "synthetic": False, "per_user_metric": metrics[0]}
    run = RunRecord(
        label=label,
        paper_protocol=False,
        protocol="",
        fingerprints=[{}],
        cold=f"{USER_COUNT} users are evaluated",
        metrics=metrics,
        config={"split": {}, "search": {}, "study": study or {}, "methods": {}},
        versions={"cofipoints": "0"},
        rows=rows,
        sizes=SplitSizes(
            users=USER_COUNT, items=1234, train=9000, valid=400, test=2500, scored_users=USER_COUNT
        ),
        description=["The test set has the latest 20% of the pairs."],
        spread="seeds",
        **defaults | fields,
    )
    rng, per_user = np.random.default_rng(0), {ACTIVITY_KEY: np.arange(USER_COUNT) % 40}
    for name, row in rows.items():
        noise = rng.normal(0, 0.1, USER_COUNT)
        per_user[name] = row.figures[metrics[0]][1] + noise - noise.mean()
    return Results(run, per_user)


def write_results(directory, results):
    Path(directory).mkdir(parents=True)
    for name, content in results.serialize_files().items():
        Path(directory, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory)


def write_latex_document(body, options="twocolumn", packages="booktabs,graphicx"):
    preamble = rf"\usepackage{{{packages}}}" if packages else ""
    Path("paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}{preamble}"
        rf"\begin{{document}}Text. {body}\end{{document}}"
    )
    return Path("paper.tex")


def assert_latex_compiles(source):
    """Assert that pdflatex reports no error, overflow, missing character or duplicate label."""
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", source]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1500:]
    log = Path(Path(source).stem + ".log").read_text(errors="replace")
    warnings = re.findall(r"Overfull.*|Float too large.*|Missing character.*|.*multiply.*", log)
    assert not warnings, warnings
