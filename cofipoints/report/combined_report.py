"""Builds one report from one or more result directories."""

from collections import defaultdict
from collections.abc import Iterable

from cofipoints.experiment.results.storage import RunRecord
from cofipoints.report.derived_files import (
    HTML_FILE,
    FileContents,
    prefix_table_names,
    render_markdown_report,
)
from cofipoints.report.figures.plots import plot_paper_comparison, plot_run
from cofipoints.report.figures.study import plot_study, render_study_csv
from cofipoints.report.grouping import (
    ResultsByName,
    exclude_studies,
    group_by_metrics,
    group_studies,
    index_by_title,
)
from cofipoints.report.renderers.html import Section, render_html
from cofipoints.report.renderers.latex import render_latex
from cofipoints.report.summary_text import build_summary
from cofipoints.report.table import ReportTable
from cofipoints.report.tables import build_all_tables
from cofipoints.report.tables.main_results import build_multi_dataset_tables
from cofipoints.report.tables.published_results import load_paper_results
from cofipoints.utils.escaping import make_slug

_OVERVIEW_STEM = "all"  # reserved for the multi-dataset tables
# The other tables are only in the HTML report and in the files of each result directory.
_EXPORTED_TABLE_SUFFIXES = ("-summary", "-results", "-published", "-times")


def build_combined_files(results_by_name: ResultsByName, tables_stem: str) -> FileContents:
    """Return the HTML report, the combined and the individual tables, and the plots.

    Args:
        results_by_name: Results with at least one row, by directory name.
        tables_stem: The stem of the Markdown and LaTeX files that contain all exported tables.
    """
    comparisons, studies = exclude_studies(results_by_name), group_studies(results_by_name)
    sections = [
        _build_overview_section(comparisons),
        *_build_dataset_sections(comparisons),
        *(_build_study_section(parameter, group) for parameter, group in studies.items()),
    ]
    sections = [section for section in sections if section.tables or section.figures]
    summary = build_summary(results_by_name)
    tables = [
        table
        for section in sections
        for table in section.tables
        if table.name.endswith(_EXPORTED_TABLE_SUFFIXES)
    ]
    files: FileContents = {
        HTML_FILE: render_html(summary, sections),
        f"{tables_stem}.md": render_markdown_report(summary, tables),
        f"{tables_stem}.tex": render_latex(tables),
        **{f"tables/{table.name}.tex": render_latex([table]) for table in tables},
    }
    for section in sections:
        files |= section.csv_files
        for stem, figure in section.figures.items():
            files |= figure.get_files(stem)
    files.pop("paper.pdf", None)  # would collide with a manuscript in the output directory
    return files


def _make_unique_stems(names: Iterable[str]) -> list[str]:
    stems: list[str] = []
    for name in names:
        stem = make_slug(name)
        while stem in stems:
            stem += f"-{len(stems) + 1}"
        stems.append(stem)
    return stems


def _build_group_tables(results_by_name: ResultsByName, stem: str) -> list[ReportTable]:
    """Return the multi-dataset tables of each group of two or more runs with the same metrics."""
    groups = [group for group in group_by_metrics(results_by_name) if len(group) > 1]
    return [
        table
        for prefix, group in zip(_make_unique_stems([stem] * len(groups)), groups, strict=True)
        for table in prefix_table_names(build_multi_dataset_tables(index_by_title(group)), prefix)
    ]


def _build_overview_section(results_by_name: ResultsByName) -> Section:
    section = Section("Overview", _build_group_tables(results_by_name, _OVERVIEW_STEM))
    if runs := _select_paper_runs([results.run for results in results_by_name.values()]):
        section.figures["paper"] = plot_paper_comparison(runs)
    return section


def _select_paper_runs(runs: list[RunRecord]) -> list[RunRecord]:
    """Return, for each dataset, the run that has the most methods in common with the paper."""
    groups = defaultdict(list)
    for run in runs:
        if len(load_paper_results(run)):
            groups[run.dataset].append(run)
    return [max(group, key=lambda run: len(load_paper_results(run))) for group in groups.values()]


def _build_dataset_sections(results_by_name: ResultsByName) -> list[Section]:
    _, *stems = _make_unique_stems([_OVERVIEW_STEM, *results_by_name])
    results_by_title = index_by_title(results_by_name)
    return [
        Section(
            title,
            prefix_table_names(build_all_tables(results), stem),
            {f"{kind}-{stem}": figure for kind, figure in plot_run(results.run).items()},
        )
        for stem, (title, results) in zip(stems, results_by_title.items(), strict=True)
    ]


def _build_study_section(parameter: str, results_by_name: ResultsByName) -> Section:
    stem, group = f"study-{make_slug(parameter)}", list(results_by_name.values())
    tables = _build_group_tables(results_by_name, stem)
    if not tables or len(group_by_metrics(results_by_name)) > 1:
        for name, results in zip(_make_unique_stems(results_by_name), group, strict=True):
            tables += prefix_table_names(build_all_tables(results), f"{stem}-{name}")
    figures = {stem: plot_study([results.run for results in group])}
    return Section(f"Study: {parameter}", tables, figures, {f"{stem}.csv": render_study_csv(group)})
