"""Attributes a recommendation of the blend to one item of the user's history."""

import numpy as np

from cofipoints.kernels.sparse import make_csr_matrix
from cofipoints.models.blend.candidates import RETRIEVAL_OFFSET
from cofipoints.models.blend.component import Batch
from cofipoints.ranking.sparse_item_weights import find_top_contributors

MIN_CONTRIBUTION = 0.1


def find_explanations(batch: Batch, items: np.ndarray) -> np.ndarray:
    """Return the history item that explains each of `items`, (users, k), or -1 if none does.

    It is the item with the largest contribution to the item-item part of the retrieval score,
    provided that this is at least `MIN_CONTRIBUTION` of that part. A repeat explains itself.
    """
    history, rows = batch.history, batch.history.users
    contributions = np.zeros((len(history), items.shape[1]), np.float32)
    for term in batch.item_item_terms.values():
        if term.is_retrieved:
            scales = batch.compute_inverse_norms(batch.score_term(term))
            weighted_history = make_csr_matrix(history.user_items, term.pair_weights * scales[rows])
            contributions += term.item_weights.compute_contributions(weighted_history, items)
    totals = (
        np.add.reduceat(contributions, history.user_items.indptr[:-1]).clip(0) + RETRIEVAL_OFFSET
    )
    contributions[contributions < MIN_CONTRIBUTION * totals[rows]] = 0
    return np.where(
        history.contains_items(items) | (items < 0),
        items,
        find_top_contributors(history, contributions),
    )
