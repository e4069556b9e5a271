"""Row-wise top-k of a sparse product, and the base class of the single-pass methods."""

from abc import abstractmethod
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import CsrMatrix, Divisors, select_top_k_of_product
from cofipoints.kernels.topk import TopKResult
from cofipoints.models.base import Method, ProgressCallback
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.parallel import map_in_threads
from cofipoints.utils.validation import Settings

NeighborCount = Annotated[int, Field(ge=1, le=5000)]

_PRODUCTS_PER_BLOCK = 5e7  # about a tenth of a second
_ROWS_PER_BLOCK = 1024


def subsample_rows(pairs: Pairs, max_length: int) -> tuple[Pairs, np.ndarray]:
    """Subsample longer rows to about `max_length` items. Also return each row's sampling rate."""
    sampling_rates = np.minimum(1, max_length / np.maximum(pairs.user_degrees, 1), dtype=np.float32)
    if (sampling_rates == 1).all():
        return pairs, sampling_rates
    uniform_samples = np.random.default_rng(0).random(len(pairs), np.float32)
    is_sampled = uniform_samples < np.repeat(sampling_rates, pairs.user_degrees)
    return Pairs(pairs.user_items, pairs.item_count).apply_mask(is_sampled), sampling_rates


def make_divisors(rows: np.ndarray, columns: np.ndarray, shrink: float = 0) -> Divisors:
    """Return the divisors rows[r]·columns[c] + shrink, in float32."""
    return Divisors(np.array(rows, np.float32), np.array(columns, np.float32), np.float32(shrink))


def find_nearest_neighbors(
    left: CsrMatrix,
    right: CsrMatrix,
    divisors: Divisors,
    neighbor_count: int,
    exclude: CsrPattern | None = None,
    threads: int = 1,
    report_progress: ProgressCallback = lambda _: None,
) -> TopKResult:
    """Return the largest positive entries in each row of left·right, divided by `divisors`.

    Args:
        left, right: The factors of the product.
        divisors: One value for each row and each column of the product.
        neighbor_count: The maximum number of entries in a row of the result.
        exclude: The entries to omit; by default the diagonal.
        threads: The thread count, which does not affect the result.
        report_progress: Receives the completed fraction of the rows.
    """
    row_count = len(divisors.rows)
    shape = row_count, min(neighbor_count, len(divisors.columns))
    items, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
    exclude = (
        exclude
        or Pairs.from_sorted(np.ones(row_count, int), np.arange(row_count), row_count).user_items
    )
    product_counts = np.cumsum(np.diff(right.indptr)[left.indices], dtype=np.int64)
    block_indices = np.append(0, product_counts)[left.indptr[:-1]] // _PRODUCTS_PER_BLOCK
    block_indices += np.arange(row_count) // _ROWS_PER_BLOCK
    boundaries = [*np.flatnonzero(np.diff(block_indices, prepend=-1)).tolist(), row_count]

    def select_block(bounds: tuple[int, int]) -> None:
        start, stop = bounds
        block_top_k = TopKResult(items[start:stop], scores[start:stop])
        select_top_k_of_product(left, right, divisors, exclude, start, block_top_k)
        report_progress(stop / row_count)

    map_in_threads(select_block, list(pairwise(boundaries)), threads)
    return TopKResult(items, scores)


class SinglePassMethod[P: Settings](Method[P]):
    """A method that is fitted in one pass, and represents a user only by history items."""

    serves_new_users = True
    uses_weights = True
    _fitted_ranker: Ranker | None = None

    @abstractmethod
    def fit_ranker(self, report_progress: ProgressCallback) -> Ranker:
        """Return the fitted ranker. `report_progress` receives the completed fraction."""

    def advance(self, until: int, tick: ProgressCallback) -> None:
        self._fitted_ranker = self._fitted_ranker or self.fit_ranker(tick)

    def ranker(self) -> Ranker:
        return self._fitted_ranker or self.fit_ranker(lambda _: None)
