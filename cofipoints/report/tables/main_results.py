"""The table of test results, for one dataset or several."""

import math
from dataclasses import replace

from cofipoints.evaluation.significance import SIGNIFICANCE_LEVEL
from cofipoints.experiment.config.method_config import EXTERNAL_METHOD
from cofipoints.experiment.results.storage import Results, RunRecord
from cofipoints.report.comparison import (
    BaselineComparison,
    compute_mean,
    compute_std,
    count_repetitions,
    get_main_metric,
    get_metric_sign,
)
from cofipoints.report.formatting import (
    MISSING_VALUE,
    STALE_SUFFIX,
    build_row_labels,
    format_metric_name,
    format_metric_value,
)
from cofipoints.report.grouping import ResultsByName
from cofipoints.report.summary_text import describe_repetitions
from cofipoints.report.table import (
    BETTER_MARKER,
    WORSE_MARKER,
    BestCell,
    ReportTable,
    SecondBestCell,
)

_MAX_COLUMNS, _MAX_COLUMNS_WITH_STD = 10, 6  # metric columns that fit the page width


def build_results_table(results: Results) -> ReportTable:
    """Return a row for each method and a column for each metric, then the relative improvement."""
    run = results.run
    suffix = f", mean±std over {describe_repetitions(run)}" if count_repetitions(run) > 1 else ""
    title = f"{run.label}: test results{suffix}"
    return _build_table(title, {"": results}, run.metrics, show_std=True)


def build_multi_dataset_tables(results_by_title: ResultsByName) -> list[ReportTable]:
    """Return one results table for several runs with the same metrics.

    If it is wider than a page, a summary table with only the main metric precedes it.
    """
    run = next(iter(results_by_title.values())).run
    full_table = _build_multi_dataset_table(results_by_title, run.metrics)
    if len(results_by_title) * len(run.metrics) <= _MAX_COLUMNS or len(run.metrics) == 1:
        return [full_table]
    summary_table = _build_multi_dataset_table(results_by_title, [get_main_metric(run)])
    return [replace(summary_table, name="summary"), full_table]


def _build_multi_dataset_table(results_by_title: ResultsByName, metrics: list[str]) -> ReportTable:
    runs = [results.run for results in results_by_title.values()]
    show_std = len(runs) * len(metrics) <= _MAX_COLUMNS_WITH_STD
    title = f"Test results on {', '.join(results_by_title)}"
    if repetitions := [describe_repetitions(run) for run in runs if count_repetitions(run) > 1]:
        statistic = "mean±std" if show_std else "means"
        title += f": {statistic} over {' or '.join(dict.fromkeys(repetitions))}"
    return _build_table(title, results_by_title, metrics, show_std)


def highlight_best(scores: list[float], cells: list[str]) -> list[str]:
    """Mark the best of two or more `cells`, and the second best of three or more.

    Higher `scores` are better. They are compared as displayed, rounded to four decimals.
    """
    rounded_scores = [round(score, 4) for score in scores]
    ranked = sorted((score for score in rounded_scores if not math.isnan(score)), reverse=True)
    cell_types: dict[float, type[str]] = {}
    if len(ranked) > 2:
        cell_types[ranked[1]] = SecondBestCell
    if len(ranked) > 1:
        cell_types[ranked[0]] = BestCell
    return [
        cell_types.get(score, str)(cell) for score, cell in zip(rounded_scores, cells, strict=True)
    ]


def _build_table(
    title: str, results_by_title: ResultsByName, metrics: list[str], show_std: bool
) -> ReportTable:
    runs = [results.run for results in results_by_title.values()]
    labels, comparisons = _merge_row_labels(runs), _select_comparisons(results_by_title)
    header, column_groups, columns, improvements = ["Method"], [""], [], []
    for heading, results in results_by_title.items():
        for metric in metrics:
            header.append(format_metric_name(metric) + ("↓" if get_metric_sign(metric) < 0 else ""))
            column_groups.append(heading)
            columns.append(_build_column(results.run, list(labels), metric, show_std))
            improvements.append(_format_improvement(comparisons.get(heading), metric))
    rows = [list(cells) for cells in zip(labels.values(), *columns, strict=True)]
    notes = []
    if len(labels) > 2:
        notes.append("The best result is in bold and the second best is underlined.")
    if any(get_metric_sign(metric) < 0 for metric in metrics):
        notes.append("↓ Lower is better.")
    if not show_std:
        notes += _build_std_notes(runs, metrics)
    if comparisons:
        rows.append(["Improvement", *improvements])
        notes += _build_improvement_notes(list(comparisons.values()), metrics)
    notes += _build_version_notes(runs)
    return ReportTable(
        title,
        header,
        rows,
        [" ".join(notes)] if notes else [],
        name="results",
        column_groups=column_groups if len(runs) > 1 else [],
        separator_index=len(labels) if comparisons else None,
    )


def _select_comparisons(results_by_title: ResultsByName) -> dict[str, BaselineComparison]:
    """Return the comparisons of the improvement row: only those of custom methods, if any."""
    comparisons = {
        title: comparison
        for title, results in results_by_title.items()
        if (comparison := BaselineComparison.from_results(results))
    }
    return {
        title: comparison for title, comparison in comparisons.items() if comparison.is_custom
    } or comparisons


def _merge_row_labels(runs: list[RunRecord]) -> dict[str, str]:
    """Return the row labels of all runs. A row that is stale in any run is marked as stale."""
    labels: dict[str, str] = {}
    for run in runs:
        for name, label in build_row_labels(run).items():
            if name not in labels or run.rows[name].is_stale:
                labels[name] = label
    return labels


def _build_column(run: RunRecord, names: list[str], metric: str, show_std: bool) -> list[str]:
    row_values = [run.rows[name].figures[metric] if name in run.rows else [] for name in names]
    cells = [
        format_metric_value(compute_mean(values), compute_std(values) if show_std else math.nan)
        for values in row_values
    ]
    sign = get_metric_sign(metric)
    return highlight_best([sign * compute_mean(values) for values in row_values], cells)


def _format_improvement(comparison: BaselineComparison | None, metric: str) -> str:
    if not comparison or math.isnan(improvement := comparison.compute_improvement(metric)):
        return MISSING_VALUE
    if (test := comparison.run_paired_test(metric)) and test.p < SIGNIFICANCE_LEVEL:
        return f"{improvement:+.1%}{BETTER_MARKER if test.difference > 0 else WORSE_MARKER}"
    return f"{improvement:+.1%}"


def _build_std_notes(runs: list[RunRecord], metrics: list[str]) -> list[str]:
    rows = [row for run in runs for row in run.rows.values()]
    stds = [compute_std(row.figures[metric]) for row in rows for metric in metrics]
    stds = [std for std in stds if not math.isnan(std)]
    return [f"The largest standard deviation is {max(stds):.4f}."] if stds else []


def _build_improvement_notes(
    comparisons: list[BaselineComparison], metrics: list[str]
) -> list[str]:
    targets = " or ".join(
        dict.fromkeys(
            build_row_labels(comparison.results.run)[comparison.target]
            for comparison in comparisons
        )
    )
    reference = "baseline" if comparisons[0].is_custom else "other method"
    notes = [
        f"The last row is the relative improvement of {targets} over the best {reference} "
        "in each column."
    ]
    if (tested_metric := comparisons[0].results.run.per_user_metric) in metrics:
        notes.append(
            f"{BETTER_MARKER} marks a significant improvement and {WORSE_MARKER} a significant "
            f"degradation (paired t-test over users, Holm-corrected p < {SIGNIFICANCE_LEVEL}); "
            f"only {format_metric_name(tested_metric)} is tested."
        )
    return notes


def _build_version_notes(runs: list[RunRecord]) -> list[str]:
    notes = []
    if any(row.is_stale for run in runs for row in run.rows.values()):
        notes.append(
            f"Rows marked {STALE_SUFFIX} come from an earlier implementation version; rerun them."
        )
    versions: dict[str, set[str]] = {}
    for run in runs:
        for row in run.rows.values():
            if row.method != EXTERNAL_METHOD and not row.is_stale:
                versions.setdefault(row.method, set()).add(row.code)
    if len(runs) > 1 and (methods := [name for name in versions if len(versions[name]) > 1]):
        notes.append(
            f"The implementation version differs between datasets for {', '.join(methods)}."
        )
    return notes
