"""Metrics of popularity bias: novelty and long-tail recall."""

import numpy as np

from cofipoints.evaluation.metrics.metric_input import MetricInput

_HEAD_FRACTION = 0.2  # of the training items, by popularity; the others are the tail


def _compute_defined_ratios(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `sums / counts` where `counts` is positive, or a single 0 if it never is."""
    is_defined = counts > 0
    return sums[is_defined] / counts[is_defined] if is_defined.any() else np.zeros(1)


def compute_novelty(top_k: MetricInput) -> np.ndarray:
    """Return the mean self-information in bits of the items of each user with recommendations.

    An item unknown to training counts as having one user.
    """
    train, is_valid = top_k.task.train, top_k.items >= 0
    bits = np.log2(train.user_count / np.append(train.item_degrees, 1))
    recommended_bits = bits[np.minimum(top_k.items, train.item_count)]
    return _compute_defined_ratios(
        recommended_bits.sum(axis=1, where=is_valid), is_valid.sum(axis=1)
    )


def compute_tail_recall(top_k: MetricInput) -> np.ndarray:
    """Return the recall of tail items, unknown ones included, for each user with a tail target."""
    task = top_k.task
    by_popularity = np.argsort(-task.train.item_degrees, kind="stable")
    head_items = by_popularity[: int(_HEAD_FRACTION * task.train.item_count)]
    head_counts = task.targets.apply_mask(np.isin(task.targets.items, head_items)).user_degrees
    tail_hits = top_k.hits & ~np.isin(top_k.items, head_items)
    return _compute_defined_ratios(tail_hits.sum(axis=1), task.relevant_counts - head_counts)
