"""Local ridge regressions: an approximation of EASE that scales to any catalog size.

Each item is regressed on its nearest neighbors only, so that correlated neighbors share their
weight. User u has the sample weight |I_u|^-0.3, and the penalty on the coefficient of item i is
proportional to |U_i|^0.35.
"""

from collections.abc import Callable

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sparse import (
    CsrMatrix,
    add_product_row,
    list_nonzero_columns,
    make_csr_matrix,
)
from cofipoints.kernels.topk import TopKResult
from cofipoints.ranking.sparse_item_weights import SparseItemWeights
from cofipoints.utils.parallel import map_in_threads

RIDGE_NEIGHBOR_COUNT = 48
_PENALTIES = 36, 8  # strong and weak L2 regularization; each gives the reranker a feature
_ITEMS_PER_BATCH = 1 << 14  # their Gram matrices take 150 MB
_ROWS_PER_BLOCK = 256


@kernel
def _fill_grams(
    by_item: CsrMatrix,
    by_user: CsrMatrix,
    gram_rows: CsrPattern,
    neighbors: np.ndarray,
    start: int,
    stop: int,
    grams: np.ndarray,
    sums: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Compute each item's co-occurrences once, and copy them to each Gram matrix that has it."""
    for item in range(start, stop):
        if gram_rows.indptr[item] == gram_rows.indptr[item + 1]:
            continue
        add_product_row(by_item, item, by_user, sums)
        for gram_row in gram_rows.indices[gram_rows.indptr[item] : gram_rows.indptr[item + 1]]:
            regressors, row = neighbors[gram_row // (RIDGE_NEIGHBOR_COUNT + 1)], grams[gram_row]
            for index in range(RIDGE_NEIGHBOR_COUNT):
                row[index] = sums[regressors[index]]  # -1 selects the spare 0
        for column in columns[: list_nonzero_columns(by_item, item, by_user, sums, columns)]:
            sums[column] = 0


class _RidgeSolver:
    def __init__(
        self, train: Pairs, thread_count: int, check_cancelled: Callable[[], None]
    ) -> None:
        sample_weights = np.maximum(train.user_degrees, 1.0) ** -0.3
        sample_weights = (
            sample_weights / np.average(sample_weights, weights=train.user_degrees)
        ).astype(np.float32)
        self.by_item = make_csr_matrix(train.item_users, sample_weights[train.item_users.indices])
        self.by_user = make_csr_matrix(train.user_items)
        self.scales = (np.maximum(train.item_degrees, 1) ** 0.35).astype(np.float32)
        self.item_count = train.item_count
        self.thread_count, self.check_cancelled = thread_count, check_cancelled

    def _process_blocks(self, process_rows: Callable[[int, int], None], row_count: int) -> None:
        def process_block(start: int) -> None:
            process_rows(start, min(start + _ROWS_PER_BLOCK, row_count))
            self.check_cancelled()

        map_in_threads(process_block, range(0, row_count, _ROWS_PER_BLOCK), self.thread_count)

    def solve_regressions(self, items: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """Return the coefficients of `neighbors`, of shape (penalties, len(items), neighbors)."""
        row_items = np.column_stack([neighbors, items]).ravel()
        valid_rows = np.flatnonzero(row_items >= 0)
        gram_rows = Pairs.from_indices(
            row_items[valid_rows], valid_rows, (self.item_count, len(row_items))
        ).user_items
        grams = np.zeros((len(row_items), RIDGE_NEIGHBOR_COUNT), np.float32)
        weights = np.empty((len(_PENALTIES), *neighbors.shape), np.float32)

        def fill_gram_rows(start: int, stop: int) -> None:
            width = self.item_count + 1
            scratch = np.zeros(width, np.float32), np.empty(width, np.uint32)
            _fill_grams(
                self.by_item, self.by_user, gram_rows, neighbors, start, stop, grams, *scratch
            )

        def solve_systems(start: int, stop: int) -> None:
            systems = grams.reshape(len(items), -1, RIDGE_NEIGHBOR_COUNT)[start:stop]
            scales = self.scales[neighbors[start:stop], None] * np.eye(
                RIDGE_NEIGHBOR_COUNT, dtype=np.float32
            )
            for penalty, coefficients in zip(
                _PENALTIES, weights[:, start:stop, :, None], strict=True
            ):
                coefficients[:] = np.linalg.solve(
                    systems[:, :-1] + penalty * scales, systems[:, -1:].mT
                )

        self._process_blocks(fill_gram_rows, self.item_count)
        self._process_blocks(solve_systems, len(items))
        return weights


def fit_local_ridges(
    train: Pairs,
    neighbors: np.ndarray,
    thread_count: int = 1,
    check_cancelled: Callable[[], None] = lambda: None,
) -> list[SparseItemWeights]:
    """Return the item-item weights at the high and at the low penalty.

    Args:
        train: The training pairs.
        neighbors: At most `RIDGE_NEIGHBOR_COUNT` regressors for each item, padded with -1.
        thread_count: The number of threads, which does not affect the result.
        check_cancelled: Called after each block; it may raise to cancel.
    """
    neighbors = np.pad(
        neighbors, ((0, 0), (0, RIDGE_NEIGHBOR_COUNT - neighbors.shape[1])), constant_values=-1
    )
    solver = _RidgeSolver(train, thread_count, check_cancelled)
    batches = np.array_split(np.arange(len(neighbors)), -(-len(neighbors) // _ITEMS_PER_BATCH))
    weights = np.hstack([solver.solve_regressions(items, neighbors[items]) for items in batches])
    return [
        SparseItemWeights.from_top_k(TopKResult(neighbors, coefficients)).transpose_weights()
        for coefficients in weights
    ]
