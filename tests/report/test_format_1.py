import shutil
from pathlib import Path

import pandas as pd
from conftest import ROOT, run_cli

import cofipoints

FIXTURE_DIRECTORY = ROOT / "tests/format-1"


def test_report_reads_format_1_and_describes_its_protocol():
    shutil.copytree(FIXTURE_DIRECTORY / "results", "old")
    Path("old/summary.csv").unlink()
    Path("old/table.md").write_text("## demo: test figures, mean±std of 2 copies\n", "utf-8")
    run_cli("report", "old")
    assert (
        Path("old/summary.csv").read_text()
        == (FIXTURE_DIRECTORY / "results/summary.csv").read_text()
    )
    html = Path("old/report/report.html").read_text("utf-8")
    for phrase in (
        "50% of the pairs",
        "on validation NDCG@5",
        "The data are synthetic",
        "Learning curves",
    ):
        assert phrase in html
    assert "seconds" not in html and "Accuracy versus time" not in html


def test_format_1_models_reproduce_stored_recommendations():
    recommendations = pd.read_csv(FIXTURE_DIRECTORY / "lists.csv")
    assert recommendations["method"].nunique() == 5
    for method, expected in recommendations.groupby("method"):
        actual = cofipoints.load(FIXTURE_DIRECTORY / f"{method}.npz").recommend(k=2)
        assert list(actual["item"]) == list(expected["item"])
