"""Top-k accuracy metrics with binary relevance. Each returns one value per user."""

import numpy as np

from cofipoints.evaluation.metrics.metric_input import MetricInput


def compute_precision(top_k: MetricInput) -> np.ndarray:
    """Return the hit count divided by k."""
    return top_k.hits.mean(axis=1)


def compute_recall(top_k: MetricInput) -> np.ndarray:
    """Return the hit count divided by the number of relevant items."""
    return top_k.hits.sum(axis=1) / top_k.task.relevant_counts


def compute_f1(top_k: MetricInput) -> np.ndarray:
    """Return the harmonic mean of precision and recall."""
    return 2 * top_k.hits.sum(axis=1) / (top_k.k + top_k.task.relevant_counts)


def compute_ndcg(top_k: MetricInput) -> np.ndarray:
    """Return the DCG divided by the ideal DCG at k."""
    discounts = 1 / np.log2(top_k.ranks + 1)
    ideal_dcg = discounts.cumsum()[np.minimum(top_k.task.relevant_counts, top_k.k) - 1]
    return (top_k.hits * discounts).sum(axis=1) / ideal_dcg


def compute_hit_rate(top_k: MetricInput) -> np.ndarray:
    """Return 1 for a user with at least one hit, and otherwise 0."""
    return top_k.hits.any(axis=1).astype(float)


def compute_average_precision(top_k: MetricInput) -> np.ndarray:
    """Return the sum of the precisions at the hits, divided by min(k, relevant items)."""
    precisions = top_k.hits.cumsum(axis=1) / top_k.ranks
    return (precisions * top_k.hits).sum(axis=1) / np.minimum(top_k.task.relevant_counts, top_k.k)


def compute_reciprocal_rank(top_k: MetricInput) -> np.ndarray:
    """Return the reciprocal of the rank of the first hit, or 0 without a hit."""
    return (top_k.hits / top_k.ranks).max(axis=1)
