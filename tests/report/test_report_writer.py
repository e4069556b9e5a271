import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error
from support.result_factories import UNSAFE_TEXT, make_results, make_row, write_results

from cofipoints.api.reports import write_report
from cofipoints.errors import ConfigError

UNTIMED = {"train_seconds": [], "rank_seconds": []}  # avoids the cost of rendering a plot
ROWS = {"bpr": make_row("bpr", 0.2, **UNTIMED), "ease": make_row("ease", 0.4, **UNTIMED)}


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_write_report_combines_nested_directories_and_is_idempotent():
    write_results("out/a", make_results(ROWS | {"slim": make_row("slim", 0.3)}, "A", place=1))
    write_results("out/b", make_results(ROWS, "B"))
    assert write_report("out") == Path("out/report/report.html")
    expected = read_files("out")
    assert "| Method | B NDCG@5 | A NDCG@5 |" in Path("out/report/table.md").read_text("utf-8")
    for name in ("time-a.pdf", "tables/all-results.tex", "tables/a-times.tex"):
        assert Path("out/report", name) in expected
    run_cli("report", "out/b", "out/a", "out/report")  # as the glob `out/*` expands
    assert read_files("out") == expected
    assert all(content for path, content in expected.items() if path.name != ".cofi-lock")


def test_write_report_disambiguates_duplicate_directory_names():
    for parent in "ab":
        write_results(f"results/{parent}/shop", make_results(ROWS))
    write_report("results", "out")
    tables = {path.name for path in Path("out/tables").iterdir()}
    assert tables == {"all-results.tex", "a-shop-results.tex", "b-shop-results.tex"}


@pytest.mark.parametrize("input_directory", ["a", "b"])
def test_report_into_result_directory_preserves_its_files(input_directory):
    run_cli(
        "report",
        write_results("a", make_results(ROWS, "A")),
        write_results("b", make_results(ROWS, "B")),
    )
    expected = read_files("a")
    del expected[Path("a/.cofi-manifest.json")]  # the report's files are added to it
    run_cli("report", input_directory, "--out", "a")
    assert expected.items() < read_files("a").items()


@pytest.mark.parametrize("name", ["table.md", "table.tex", "report.html", "time-a.pdf"])
def test_report_does_not_overwrite_foreign_file(name):
    Path("paper").mkdir()
    Path("paper", name).write_text("## Mine, about cofipoints, with Matplotlib v3")
    expected = read_files("paper")
    directory = write_results("a", make_results({"bpr": make_row("bpr", 0.2)}))
    assert name in run_cli_expecting_error("report", directory, "--out", "paper")
    assert read_files("paper") == expected


def test_write_report_escapes_user_text():
    rows = ROWS | {
        UNSAFE_TEXT: make_row("bpr", 0.3, label=UNSAFE_TEXT, notes=[UNSAFE_TEXT], **UNTIMED)
    }
    write_report(write_results("a", make_results(rows, UNSAFE_TEXT)))
    assert not any(
        b"\x1b" in content for path, content in read_files("a").items() if path.suffix == ".md"
    )
    html = Path("a/report/report.html").read_text("utf-8")
    assert "<script>" not in html and "&lt;script&gt;" in html and "\x1b" not in html
    assert r"\<script\>\|\*a\*" in Path("a/table.md").read_text("utf-8")
    assert r"\input{b}" not in Path("a/table.tex").read_text()
    assert pd.read_csv("a/summary.csv")["method"][2] == "'" + UNSAFE_TEXT


def test_report_rejects_invalid_result_directory():
    Path("empty").mkdir()
    assert "empty is not a result directory" in run_cli_expecting_error(
        "report", write_results("a", make_results(ROWS)), "empty"
    )
    with pytest.raises(ConfigError, match="at least one"):
        write_report([])
    run = json.loads(Path("a/run.json").read_text())
    for content, expected_message in [
        (json.dumps(run | {"rows": {}}), "no metric values"),
        (json.dumps({"format": 99}), "upgrade cofipoints"),
        ("{", "damaged"),
    ]:
        Path("a/run.json").write_text(content)
        assert expected_message in run_cli_expecting_error("report", "a")
    assert not Path("a/report").exists()
