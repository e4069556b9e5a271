"""Formats metric names, row labels and numbers."""

import math
from collections import Counter

from cofipoints.experiment.results.storage import (
    MethodResult,
    RunRecord,
    format_params,
    strip_sweep_point,
)

STALE_SUFFIX = "(older code)"
MISSING_VALUE = "–"

_METRIC_LABELS = {
    "precision": "Prec",
    "recall": "Rec",
    "one-call": "1-call",
    "coverage": "Coverage",
    "gini": "Gini",
    "novelty": "Novelty",
    "tail-recall": "Tail-Rec",
}


def format_metric_name(name: str) -> str:
    """Return the display name of a metric, such as NDCG@5 for ndcg@5."""
    metric, separator, k = name.partition("@")
    return _METRIC_LABELS.get(metric, metric.upper()) + separator + k


def get_parameter_name(study_key: str) -> str:
    """Return the parameter that `study_key` varies: reg for both reg and bpr.reg."""
    return study_key.rpartition(".")[2]


def get_sweep_point(row: MethodResult) -> dict[str, object]:
    """Return the row's swept values by parameter name; empty if no study varies the row."""
    return {get_parameter_name(key): value for key, value in row.point.items()}


def get_variant_name(run: RunRecord, name: str) -> str:
    """Return the config's name for the row `name`, which has no sweep point."""
    return strip_sweep_point(name) if run.rows[name].point else name


def build_variant_labels(run: RunRecord) -> dict[str, str]:
    """Return method labels by row name. A label that variants share gets the variant's name."""
    variants = {get_variant_name(run, name): row.label for name, row in run.rows.items()}
    counts = Counter(variants.values())
    return {
        name: row.label + (f" ({get_variant_name(run, name)})" if counts[row.label] != 1 else "")
        for name, row in run.rows.items()
    }


def build_row_labels(run: RunRecord) -> dict[str, str]:
    """Return labels by row name: the variant label, the sweep point, and a suffix if stale."""
    labels = build_variant_labels(run)
    for name, row in run.rows.items():
        if row.point:
            labels[name] += f", {format_params(get_sweep_point(row))}"
        if row.is_stale:
            labels[name] += f" {STALE_SUFFIX}"
    return labels


def format_metric_value(mean: float, std: float = math.nan) -> str:
    """Return `mean` with four decimals, followed by ±`std` unless that is NaN."""
    if math.isnan(mean):
        return MISSING_VALUE
    return f"{mean:.4f}" if math.isnan(std) else f"{mean:.4f}±{std:.4f}"


def format_seconds(seconds: float) -> str:
    """Return a duration with about three significant digits."""
    if math.isnan(seconds):
        return MISSING_VALUE
    if seconds < 0.001:
        return "<0.001"
    decimal_count = sum(seconds < bound for bound in (100, 10, 1))
    return f"{seconds:,.{decimal_count}f}"


def format_p_value(p: float) -> str:
    """Return a p-value with two significant digits, or <0.0001."""
    return f"{p:.2g}" if p >= 1e-4 else "<0.0001"
