"""Catalog coverage and concentration. Each metric returns a single value for all users."""

import numpy as np

from cofipoints.evaluation.metrics.metric_input import MetricInput


def _count_recommendations(top_k: MetricInput) -> np.ndarray:
    """Return how often each training item is recommended. Padding and unknown items are ignored."""
    items, item_count = top_k.items, top_k.task.train.item_count
    return np.bincount(items[(items >= 0) & (items < item_count)], minlength=item_count)


def compute_coverage(top_k: MetricInput) -> np.ndarray:
    """Return the fraction of the training items that are recommended to at least one user."""
    return np.mean(_count_recommendations(top_k) > 0, keepdims=True)


def compute_gini(top_k: MetricInput) -> np.ndarray:
    """Return the Gini index of the training items' recommendation counts; 0 if all are equal."""
    counts = np.sort(_count_recommendations(top_k))
    item_count = len(counts)
    weights = 2 * np.arange(1, item_count + 1) - item_count - 1
    return np.array([weights @ counts / (item_count * max(counts.sum(), 1))])
