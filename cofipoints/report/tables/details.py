"""The significance, user activity, timing and hyperparameter tables."""

from itertools import pairwise

import numpy as np

from cofipoints.evaluation.significance import compare_with_best
from cofipoints.experiment.results.storage import ACTIVITY_KEY, Results, RunRecord, format_params
from cofipoints.experiment.search.choice import SearchResult
from cofipoints.report.comparison import (
    compute_mean,
    count_repetitions,
    get_main_metric,
    get_per_user_values,
)
from cofipoints.report.formatting import (
    build_row_labels,
    format_metric_name,
    format_metric_value,
    format_p_value,
    format_seconds,
)
from cofipoints.report.summary_text import format_repetition_unit
from cofipoints.report.table import ReportTable
from cofipoints.report.tables.main_results import highlight_best


def build_significance_table(results: Results) -> ReportTable:
    """Return the paired t-test of every row against the best row."""
    run, labels, values = results.run, build_row_labels(results.run), get_per_user_values(results)
    best = max(values, key=lambda name: values[name].mean())
    rows = [
        [
            labels[name],
            f"{test.difference:+.4f}",
            f"{test.low:+.4f} to {test.high:+.4f}",
            format_p_value(test.p),
        ]
        for name, test in compare_with_best(best, values).items()
    ]
    metric_label = format_metric_name(run.per_user_metric)
    title = f"{run.label}: difference in {metric_label} from the best method, {labels[best]}"
    averaging = f", each averaged over the {format_repetition_unit(run)}"
    note = (
        f"Paired t-tests over {len(values[best]):,} users"
        f"{averaging if count_repetitions(run) > 1 else ''}. The p-values are Holm-corrected "
        "for all pairs of methods; the confidence intervals are uncorrected."
    )
    header = ["Method", "Difference", "95% CI", "p"]
    return ReportTable(title, header, rows, [note], name="significance")


def build_activity_table(results: Results) -> ReportTable:
    """Return the per-user metric by quartile of the users' training pair counts."""
    run, pair_counts = results.run, np.round(results.per_user[ACTIVITY_KEY])
    quartiles = np.quantile(pair_counts, [0, 0.25, 0.5, 0.75], method="lower")
    header, columns = ["Method"], []
    for low, high in pairwise(np.unique([*quartiles, pair_counts.max() + 1])):
        mask = (low <= pair_counts) & (pair_counts < high)
        means = [float(values[mask].mean()) for values in get_per_user_values(results).values()]
        header.append(f"{low:.0f} to {high - 1:.0f} ({mask.sum():,} users)")
        columns.append(highlight_best(means, list(map(format_metric_value, means))))
    rows = [list(cells) for cells in zip(build_row_labels(run).values(), *columns, strict=True)]
    title = f"{run.label}: {format_metric_name(run.per_user_metric)} by training pairs per user"
    return ReportTable(title, header, rows, name="activity")


def build_timing_table(run: RunRecord) -> ReportTable:
    """Return the mean training and ranking times of the rows that have them."""
    labels, metric = build_row_labels(run), get_main_metric(run)
    rows = [
        [
            labels[name],
            format_metric_value(compute_mean(row.figures[metric])),
            format_seconds(compute_mean(row.train_seconds)),
            format_seconds(compute_mean(row.rank_seconds)),
            str(row.threads),
        ]
        for name, row in run.rows.items()
        if row.train_seconds
    ]
    title = f"{run.label}: training time, and ranking time for all test users, in seconds"
    header = ["Method", format_metric_name(metric), "Train", "Rank", "Threads"]
    note = (
        "Wall-clock times with the selected hyperparameters, excluding the search. "
        "Other trials may have run concurrently."
    )
    return ReportTable(title, header, rows, [note], name="times")


def build_hyperparameter_table(title: str, search_results: dict[str, SearchResult]) -> ReportTable:
    """Return the selected hyperparameters, given the search results by method label."""
    rows = [
        [
            label,
            "; ".join(dict.fromkeys(map(format_params, result.settings))),
            ", ".join(result.edges),
            f"{format_metric_name(result.metric)} {result.score:.4f}",
            f"{result.trials - result.failed} of {result.trials}",
        ]
        for label, result in search_results.items()
    ]
    header = ["Method", "Hyperparameters", "At grid boundary", "Validation", "Completed trials"]
    has_boundary_values = any(result.edges for result in search_results.values())
    note = "Where a value is at the boundary of its grid, a wider grid may improve the result."
    notes = [note] if has_boundary_values else []
    return ReportTable(title, header, rows, notes, text_column_count=3, name="settings")
