"""The area under the ROC curve, which needs a score for every item."""

import numpy as np


def compute_auc(
    scores: np.ndarray, excluded: np.ndarray, targets: np.ndarray, relevant_count: int
) -> float:
    """Return the fraction of (target, negative) item pairs in the correct order; a tie counts 0.5.

    Args:
        scores: One user's scores, (items,).
        excluded: The indices of the items that are not candidates.
        targets: The indices of the user's targets among the candidates.
        relevant_count: The number of all the user's targets. One that is not a candidate ranks
            below every negative.
    """
    negative_scores = np.sort(np.delete(scores, np.concatenate([excluded, targets])))
    if not len(negative_scores):
        return 0.5
    lower_count = np.searchsorted(negative_scores, scores[targets], "left").sum()
    lower_or_equal_count = np.searchsorted(negative_scores, scores[targets], "right").sum()
    return float((lower_count + lower_or_equal_count) / 2 / (relevant_count * len(negative_scores)))
