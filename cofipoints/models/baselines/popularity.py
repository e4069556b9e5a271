"""PopRank: ranks items by their number of training pairs, equally for all users."""

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import Method
from cofipoints.ranking.factors import Factors, make_constant_ranker
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.validation import Settings


class NonPersonalizedMethod[P: Settings](Method[P]):
    """A method with a constant ranker, which also scores fold-in and cold-start users."""

    serves_new_users = True

    def _compute_cold_start_scores(self, ranker: Ranker) -> np.ndarray:
        assert isinstance(ranker, Factors)
        return ranker.item_biases

    @classmethod
    def fold_in(cls, params: P, trained: Ranker, history: Pairs) -> Factors:
        assert isinstance(trained, Factors)
        return trained.with_users(np.zeros((history.user_count, 0)), np.zeros(history.user_count))

    @classmethod
    def memory(cls, params: P, train: Pairs) -> float:
        return 40 * sum(train.shape) + 2e6


class PopRank(NonPersonalizedMethod[Settings]):
    label = "PopRank"

    def ranker(self) -> Factors:
        return make_constant_ranker(self.train.user_count, self.train.item_degrees)
