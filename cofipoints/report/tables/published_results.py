"""Comparisons with the CoFi-points paper's results, and with results on published splits."""

from functools import cache

import pandas as pd

from cofipoints.experiment.results.storage import RunRecord
from cofipoints.report.comparison import compute_mean, compute_total_seconds
from cofipoints.report.formatting import (
    MISSING_VALUE,
    build_row_labels,
    format_metric_name,
    format_metric_value,
    format_seconds,
)
from cofipoints.report.table import ReportTable
from cofipoints.utils import package_data

PAPER_METRIC = "ndcg@5"


@cache
def _read_paper_results() -> pd.DataFrame:
    return pd.read_csv(package_data.DATA / "paper-results.csv", index_col="method")


def load_paper_results(run: RunRecord, metric: str = PAPER_METRIC) -> pd.DataFrame:
    """Return the paper's `mean` and `std` by method, for the comparable rows of `run`."""
    frame = _read_paper_results()
    frame = frame[(frame["dataset"] == run.dataset) & (frame["metric"] == metric)]
    if not run.paper_protocol or metric not in run.metrics:
        return frame[:0]
    names = [name for name, row in run.rows.items() if name == row.method and name in frame.index]
    return frame.loc[names]


def _load_published_results(run: RunRecord) -> pd.DataFrame:
    """Return the results published for the run's split: method, source and the shared metrics."""
    if not run.published_split:
        return pd.DataFrame()
    frame = pd.read_csv(package_data.DATA / "published.csv")
    if not (metrics := [metric for metric in run.metrics if metric in frame]):
        return pd.DataFrame()
    return frame.loc[frame["dataset"] == run.dataset, ["method", "source", *metrics]]


def build_paper_table(run: RunRecord) -> ReportTable:
    """Return the differences from the paper's results; no rows unless its protocol was used."""
    labels, rows = build_row_labels(run), []
    paper_means = {metric: load_paper_results(run, metric)["mean"] for metric in run.metrics}
    other_metrics = [
        metric for metric, means in paper_means.items() if metric != PAPER_METRIC and len(means)
    ]
    for name, paper_mean in load_paper_results(run)["mean"].items():
        run_means = {key: compute_mean(values) for key, values in run.rows[name].figures.items()}
        differences = [
            f"{run_means[metric] - paper_means[metric][name]:+.4f}"
            for metric in [PAPER_METRIC, *other_metrics]
        ]
        values = map(format_metric_value, [run_means[PAPER_METRIC], paper_mean])
        rows.append([labels[name], *values, *differences])
    return ReportTable(
        f"{run.label}: comparison with the paper",
        ["Method", "Our NDCG@5", "Paper's", "Difference", *map(format_metric_name, other_metrics)],
        rows,
        ["The last columns are also differences: this run minus the paper."]
        if other_metrics
        else [],
        name="paper",
    )


def build_published_table(run: RunRecord) -> ReportTable:
    """Return the run's rows and the results published for its split; no rows if there are none."""
    labels, published = build_row_labels(run), _load_published_results(run)
    metrics = list(published.columns[2:])
    run_rows = [
        [
            labels[name],
            "this run",
            *(format_metric_value(compute_mean(row.figures[metric])) for metric in metrics),
            format_seconds(compute_total_seconds(row)),
        ]
        for name, row in run.rows.items()
    ]
    published_rows = [
        [method, source, *map(format_metric_value, values), MISSING_VALUE]
        for method, source, *values in published.to_numpy()
    ]
    return ReportTable(
        f"{run.label}: comparison with published results",
        ["Method", "Source", *map(format_metric_name, metrics), "Seconds"],
        run_rows + published_rows if published_rows else [],
        [
            "Results from other sources are quoted for the same split, and were not reproduced. "
            "Seconds are the training and ranking time with the selected hyperparameters."
        ],
        text_column_count=2,
        name="published",
        separator_index=len(run_rows),
    )
