import re
from pathlib import Path

from conftest import run_cli, run_cli_expecting_error
from support.result_factories import PAPER_METRICS, make_results, make_row


def make_summary(*names):
    rows = {name: make_row(name, 0.3, PAPER_METRICS) for name in names}
    return make_results(rows).summarize_metrics()


def test_check_reports_changed_and_missing_means():
    summary = make_summary("poprank", "bpr")
    for directory in "ab":
        Path(directory).mkdir()
    summary.to_csv("a/summary.csv", index=False)
    summary.assign(mean=summary["mean"] + 0.0001).to_csv("b/summary.csv", index=False)
    assert "All 10 " in run_cli("check", "b", "--against", "a").stdout
    summary.loc[3, "mean"] += 0.02
    summary[:-1].to_csv("b/summary.csv", index=False)
    output = run_cli("check", "b", "--against", "a", code=1).stdout
    assert "2 of 10" in output
    assert re.search(r"poprank +ndcg@5", output) and re.search("bpr +one-call@5.*missing", output)
    run_cli("check", "b", "--against", "a", "--methods", "poprank", "--tolerance", 0.03)
    assert "cannot read" in run_cli_expecting_error("check", "nowhere", "--against", "a")


def test_check_accepts_multiple_datasets_and_arbitrary_row_names():
    summary = make_summary("None", "p[1]")
    for directory, shift in {"a/one": 0, "a/two": 0, "b/one": 0, "b/two": 0.1}.items():
        Path(directory).mkdir(parents=True)
        shifted = summary.assign(dataset=directory[2:], mean=summary["mean"] + shift)
        shifted.to_csv(f"{directory}/summary.csv", index=False)
    assert "10 of 20" in run_cli("check", "b", "--against", "a", code=1).stdout
    for label in ("None", "p[1]"):
        assert "All 5" in run_cli("check", "b", "--against", "a/one", "--methods", label).stdout
