"""The metric registry. A metric maps a `MetricInput` to an array, whose mean is its value."""

from collections.abc import Callable

import numpy as np

from cofipoints.evaluation.metrics import accuracy, exposure, popularity
from cofipoints.evaluation.metrics.metric_input import MetricInput

TOP_K_METRICS: dict[str, Callable[[MetricInput], np.ndarray]] = {
    "precision": accuracy.compute_precision,
    "recall": accuracy.compute_recall,
    "f1": accuracy.compute_f1,
    "ndcg": accuracy.compute_ndcg,
    "one-call": accuracy.compute_hit_rate,
    "hr": accuracy.compute_hit_rate,
    "map": accuracy.compute_average_precision,
    "mrr": accuracy.compute_reciprocal_rank,
    "coverage": exposure.compute_coverage,
    "gini": exposure.compute_gini,
    "novelty": popularity.compute_novelty,
    "tail-recall": popularity.compute_tail_recall,
}
METRICS = (*TOP_K_METRICS, "auc")  # AUC is computed from all scores, so it has no cutoff
PAPER_METRICS = ("precision", "recall", "f1", "ndcg", "one-call")
LOWER_IS_BETTER = ("gini",)
MAX_K = 1000


def parse_cutoff(name: str) -> int:
    """Return the k of a full name such as ndcg@5, or 1 if it has none."""
    return int(name.partition("@")[2] or 1)
