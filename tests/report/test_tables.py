import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.result_factories import make_results, make_row

from cofipoints.report.derived_files import build_derived_files
from cofipoints.report.table import BestCell, SecondBestCell
from cofipoints.report.tables import build_all_tables, build_main_tables, build_results_table
from cofipoints.report.tables.main_results import build_multi_dataset_tables
from cofipoints.utils import package_data
from cofipoints.utils.escaping import escape_markdown

BASELINES = {"bpr": make_row("bpr", 0.2), "ease": make_row("ease", 0.4)}


def get_cell_types(table, column):
    return [type(cells[column]) for cells in table.rows]


def test_results_table_highlights_by_metric_direction():
    means = {"bpr": (0.2, 0.5), "ease": (0.4, 0.9), "slim": (0.3, 0.6)}
    rows = {
        name: make_row(name, {"ndcg@5": ndcg, "gini@5": gini})
        for name, (ndcg, gini) in means.items()
    }
    table = build_results_table(make_results(rows))
    assert table.header == ["Method", "NDCG@5", "Gini@5↓"]
    assert get_cell_types(table, 1)[:3] == [str, BestCell, SecondBestCell]
    assert get_cell_types(table, 2)[:3] == [BestCell, str, SecondBestCell]
    assert table.rows[1][1] == "0.4000±0.0100"
    assert table.rows[-1] == ["Improvement", "+33.3%*", "-80.0%"]
    assert "improvement of EASE over the best other method" in table.notes[0]


def test_results_table_highlights_all_ties_after_rounding():
    rows = {
        "bpr": make_row("bpr", 0.40001),
        "ease": make_row("ease", 0.4),
        "slim": make_row("slim", 0.3),
    }
    table = build_results_table(make_results(rows))
    assert get_cell_types(table, 1)[:3] == [BestCell, BestCell, str]


@pytest.mark.parametrize(
    ("mean", "expected_cell", "expected_pattern"),
    [
        (0.5, "+25.0%*", "25.0% better than the best baseline, EASE .* is significant"),
        (0.402, "+0.5%", "0.5% better than the best baseline, EASE .* is not significant"),
        (0.3, "-25.0%†", "25.0% worse than the best baseline, EASE .* is significant"),
    ],
)
def test_improvement_targets_first_variant_of_custom_method(mean, expected_cell, expected_pattern):
    custom_rows = {
        "full": make_row("mine:Mine", mean, label="Mine"),
        "ablated": make_row("mine:Mine", 0.9, label="Mine without bias"),
    }
    results = make_results(custom_rows | BASELINES)
    table = build_results_table(results)
    assert table.rows[-1] == ["Improvement", expected_cell]
    assert "improvement of Mine over the best baseline" in table.notes[0]
    assert re.match(
        f"## Main results\n\nOn Shop, Mine achieves .*{expected_pattern}",
        render_table_markdown(results),
    )


def render_table_markdown(results):
    return build_derived_files(results)["table.md"]


def test_markdown_report_has_setup_and_notes_before_first_table():
    results = make_results(
        BASELINES | {"slim": make_row("slim", 0.3, notes=["It ignored the weights"])}
    )
    summary = render_table_markdown(results).partition("|")[0]
    for phrase in ("1,234 items", "9,000 pairs", "latest 20%", "3 seeds", "SLIM on Shop: It ign"):
        assert phrase in summary


def test_tables_mark_stale_rows_and_version_mismatches():
    stale = make_results(BASELINES | {"slim": make_row("slim", 0.3, is_stale=True)})
    for table in build_all_tables(stale):
        assert "SLIM (older code)" in [cells[0] for cells in table.rows]
    newer = make_results(BASELINES | {"bpr": make_row("bpr", 0.2, code="b")})
    (table,) = build_multi_dataset_tables({"A": make_results(BASELINES), "B": newer})
    assert "version differs between datasets for bpr." in table.notes[0]


def test_multi_dataset_table_marks_missing_method():
    (table,) = build_multi_dataset_tables(
        {"A": make_results(BASELINES), "B": make_results({"ease": make_row("ease", 0.1)})}
    )
    assert table.column_groups == ["", "A", "B"]
    assert table.rows[:2] == [
        ["BPR", "0.2000±0.0100", "–"],
        ["EASE", "0.4000±0.0100", "0.1000±0.0100"],
    ]


def test_results_table_disambiguates_duplicate_labels():
    rows = {"bpr": make_row("bpr", 0.2), "mine:Mine": make_row("mine:Mine", 0.3, label="BPR")}
    labels = [cells[0] for cells in build_results_table(make_results(rows)).rows]
    assert labels[:2] == ["BPR (bpr)", "BPR (mine:Mine)"]


def test_timing_table_shows_means_and_omits_untimed_rows():
    external_row = make_row("lists", 0.1, train_seconds=[], rank_seconds=[])
    tables = build_all_tables(make_results({"bpr": make_row("bpr", 0.2), "external": external_row}))
    (timing_table,) = [table for table in tables if table.name == "times"]
    assert timing_table.rows == [["BPR", "0.2000", "3.00", "0.500", "1"]]


def test_published_table_requires_published_split_and_shared_metric():
    rows = {"ease": make_row("ease", 0.17, ["recall@20", "hr@20"])}
    _, table = build_main_tables(make_results(rows, "Gowalla", published_split=True))
    assert table.header == ["Method", "Source", "Rec@20", "Seconds"]
    assert table.rows[0] == ["EASE", "this run", "0.1700", "3.50"]
    published = pd.read_csv(package_data.DATA / "published.csv", dtype=str)
    published = published[published["dataset"] == "gowalla"]
    expected = published[["method", "source", "recall@20"]].to_numpy().tolist()
    assert expected and [cells[:3] for cells in table.rows[1:]] == expected
    other_k = make_results({"ease": make_row("ease", 0.1)}, "Gowalla", published_split=True)
    for results in (make_results(rows, "Gowalla"), other_k):
        assert "published" not in render_table_markdown(results)


@given(st.text(" !\"#$%&'()*+-.<=>[\\]_`|~1a", min_size=1).map(str.strip).filter(bool))
def test_escape_markdown_preserves_text(text):
    _, paragraph, _ = MarkdownIt().enable(["table", "strikethrough"]).parse(escape_markdown(text))
    assert [(token.type, token.content) for token in paragraph.children] == [("text", text)]
