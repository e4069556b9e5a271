"""Routes known, fold-in and cold-start users to a ranker, and ranks them in parallel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.topk import TopKResult, allocate_top_k
from cofipoints.ranking.factors import make_constant_ranker
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.parallel import map_in_threads

_ROWS_PER_BLOCK = 512  # constant, so that no result depends on the thread count


@dataclass(frozen=True, eq=False)
class Recommender:
    """A trained ranker with its fallbacks for users who are not in the training data.

    Attributes:
        ranker: Ranks for the training users.
        fold_in: Maps new users' histories to a ranker whose user indices are their rows.
        popularity: The item scores for a cold-start user.
    """

    ranker: Ranker
    fold_in: Callable[[Pairs], Ranker]
    popularity: np.ndarray

    @cached_property
    def _cold_start_ranker(self) -> Ranker:
        return make_constant_ranker(1, self.popularity)

    def route_query(self, query: Query) -> Iterator[tuple[np.ndarray, Ranker, Query]]:
        """Yield the row indices, ranker and sub-query of known, fold-in and cold-start users."""
        is_known, has_history = query.users >= 0, query.history.user_degrees > 0
        if len(rows := np.flatnonzero(is_known)):
            yield rows, self.ranker, query.select_rows(rows)
        if len(rows := np.flatnonzero(~is_known & has_history)):
            subquery = replace(query.select_rows(rows), users=np.arange(len(rows)))
            yield rows, self.fold_in(subquery.history), subquery
        if len(rows := np.flatnonzero(~is_known & ~has_history)):
            yield (
                rows,
                self._cold_start_ranker,
                replace(query.select_rows(rows), users=np.zeros_like(rows)),
            )

    def rank_top_k(self, query: Query, k: int, threads: int = 1) -> TopKResult:
        """Return each row's top k eligible items. The result does not depend on `threads`."""
        top_k = allocate_top_k(len(query), k)

        def rank_group(rows: np.ndarray, ranker: Ranker, subquery: Query) -> None:
            top_k.items[rows], top_k.scores[rows] = ranker.rank_top_k(subquery, k)

        self._process_groups(rank_group, query, threads)
        return top_k

    def rank_and_explain(
        self, query: Query, k: int, threads: int = 1
    ) -> tuple[TopKResult, np.ndarray]:
        """Return the result of `rank_top_k`, and `Ranker.reasons` for its items."""
        top_k, reasons = allocate_top_k(len(query), k), np.empty((len(query), k), np.int32)

        def rank_group(rows: np.ndarray, ranker: Ranker, subquery: Query) -> None:
            top_k.items[rows], top_k.scores[rows] = ranker.rank_top_k(subquery, k)
            reasons[rows] = ranker.reasons(subquery, top_k.items[rows])

        self._process_groups(rank_group, query, threads)
        return top_k, reasons

    def _process_groups(
        self, process_group: Callable[[np.ndarray, Ranker, Query], None], query: Query, threads: int
    ) -> None:
        def process_block(start: int) -> None:
            block = np.arange(start, min(start + _ROWS_PER_BLOCK, len(query)))
            for rows, ranker, subquery in self.route_query(query.select_rows(block)):
                process_group(block[rows], ranker, subquery)

        map_in_threads(process_block, range(0, len(query), _ROWS_PER_BLOCK), threads)
