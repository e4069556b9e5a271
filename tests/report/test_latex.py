from pathlib import Path

import pytest
from support.result_factories import (
    PAPER_METRICS,
    UNSAFE_TEXT,
    assert_latex_compiles,
    make_results,
    make_row,
    requires_latex,
    write_latex_document,
)

from cofipoints.report.derived_files import prefix_table_names
from cofipoints.report.renderers.latex import render_latex
from cofipoints.report.tables import build_all_tables, build_results_table
from cofipoints.report.tables.main_results import build_multi_dataset_tables

MANY_METRICS = [
    f"{name}@{k}" for k in (5, 10, 100) for name in ("ndcg", "tail-recall", "gini", "novelty")
]
LABELS = [
    UNSAFE_TEXT,
    "A method with a name that goes on and on, without its regulariser",
    "W" * 90,
    "协同过滤推荐算法的消融实验",
    "(α=1) Dvořák--Łoś",
    "[first]",
]


def make_comparison(metrics, labels=("BPR", "CoFi-points(ui)", "Mine"), **fields):
    rows = {
        f"m{index}": make_row(f"m:{index}", 0.1 + index / 100, metrics, label, [(1, 0.1), (2, 0.2)])
        for index, label in enumerate(labels)
    }
    return make_results(rows, **fields)


@pytest.fixture
def large_tables():
    tall = make_comparison(PAPER_METRICS, [f"M{index}" for index in range(80)])
    two_datasets = {name: make_comparison(PAPER_METRICS) for name in "AB"}
    six_datasets = {name: make_comparison(PAPER_METRICS[:2], LABELS) for name in LABELS}
    groups = {
        "long": build_all_tables(
            make_comparison(MANY_METRICS, LABELS, label=UNSAFE_TEXT + "x" * 70)
        ),
        "narrow": build_all_tables(make_comparison(PAPER_METRICS[:1], LABELS)),
        "tall": [build_results_table(tall)],
        "two": build_multi_dataset_tables(two_datasets),
        "six": build_multi_dataset_tables(six_datasets),
    }
    tables = [table for name, group in groups.items() for table in prefix_table_names(group, name)]
    Path("table.tex").write_text(render_latex(tables), "ascii")


@requires_latex
@pytest.mark.parametrize(
    ("options", "packages"),
    [
        ("twocolumn", "booktabs,graphicx"),
        ("twocolumn", ""),
        ("twocolumn,12pt", "booktabs"),
        ("onecolumn", "graphicx"),
    ],
)
def test_render_latex_fits_large_tables_in_document(large_tables, options, packages):
    assert_latex_compiles(write_latex_document(r"\input{table}", options, packages))


@requires_latex
def test_render_latex_output_compiles_standalone(large_tables):
    assert_latex_compiles("table.tex")


@requires_latex
def test_render_latex_compiles_latin_and_greek_characters():
    characters = "".join(map(chr, [*range(0x250), *range(0x370, 0x400), *range(0x2010, 0x2030)]))
    labels = [characters[start : start + 20] for start in range(0, len(characters), 20)]
    results = make_comparison(PAPER_METRICS[:1], labels, label=characters[32:127] + "éčα†")
    Path("table.tex").write_text(render_latex([build_results_table(results)]), "ascii")
    assert_latex_compiles(write_latex_document(r"\input{table}"))


def test_render_latex_selects_float_width_and_splits_without_losing_cells():
    narrow = render_latex([build_results_table(make_comparison(PAPER_METRICS[:2]))])
    assert r"\begin{table}" in narrow
    combined = render_latex(
        build_multi_dataset_tables({name: make_comparison(PAPER_METRICS) for name in "AB"})
    )
    assert combined.count(r"\begin{table*}") == 1 and r"\cmidrule(lr){7-11}" in combined
    split = render_latex([build_results_table(make_comparison(MANY_METRICS))])
    assert split.count(r"\begin{tabular}") > 1
    assert split.count(r"$\pm$0.0100") == 3 * len(MANY_METRICS)
    assert split.count(r"\textbf{") == split.count(r"\underline{") == len(MANY_METRICS)
