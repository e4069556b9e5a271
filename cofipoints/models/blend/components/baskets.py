"""Repeat consumption measured in baskets: purchase frequency, regularity and interval."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import Arrays, Batch, BlendComponent, Features, FitContext
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.splitting.masks import count_later_baskets

_DECAYS = {"basket_frequency": 1.0, "slow_basket_frequency": 0.85, "fast_basket_frequency": 0.5}
_ITEM_KEYS = "item_reorder_rate", "item_next_basket_rate"
_PRIOR_COUNT = 20  # the weight of the overall rate in an item's rate


class BasketStatistics:
    """Counts of baskets for the users and pairs of a history with timestamps.

    Attributes:
        pair_indices: The pair of each purchase, which is an item in a basket.
        later_counts: For each purchase, the number of its user's later baskets.
        basket_counts: For each user, the number of baskets.
        since_first, since_last: For each pair, the baskets after its first and its last event.
        purchase_counts: For each pair, the number of baskets that contain the item.
    """

    def __init__(self, history: Pairs) -> None:
        later_counts = count_later_baskets(history.event_users, history.event_times)
        pair_indices = np.repeat(np.arange(len(history), dtype=np.int64), history.counts)
        purchases = np.unique(pair_indices << 32 | later_counts)
        self.pair_indices, self.later_counts = purchases >> 32, purchases & 0xFFFFFFFF
        self.purchase_counts = np.bincount(self.pair_indices)
        ends = np.cumsum(self.purchase_counts)
        self.since_first = self.later_counts[ends - 1]
        self.since_last = self.later_counts[ends - self.purchase_counts]
        self.basket_counts = (
            np.maximum.reduceat(self.since_first, history.user_items.indptr[:-1]) + 1
        )


@dataclass(eq=False)
class BasketComponent(BlendComponent):
    """Holds `item_rates`, of shape (2, items): one log rate for each of `_ITEM_KEYS`."""

    feature_keys = (
        *_DECAYS,
        "frequency_since_first",
        "baskets_since_last",
        "intervals_since_last",
        *_ITEM_KEYS,
        "basket_count",
        "mean_basket_size",
    )

    item_rates: np.ndarray

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        if not context.repeats or context.time_binning is None:
            return None
        train, statistics = context.train, BasketStatistics(context.train)
        pairs, later_counts = statistics.pair_indices, statistics.later_counts
        is_consecutive = (np.diff(pairs) == 0) & (np.diff(later_counts) == 1)
        consecutive_counts = np.bincount(pairs[1:], is_consecutive, len(train))
        reorder_counts = statistics.purchase_counts - 1
        # A user counts by the square root of their baskets since first buying the item.
        opportunities = np.sqrt(statistics.since_first)
        rates = (
            _compute_log_rates(train, reorder_counts / np.maximum(opportunities, 1), opportunities),
            _compute_log_rates(
                train, consecutive_counts, reorder_counts + (statistics.since_last > 0)
            ),
        )
        return cls(np.array(rates, float32))

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        history, statistics = batch.history, BasketStatistics(batch.history)
        counts, basket_counts = statistics.purchase_counts, statistics.basket_counts
        pair_features = {}
        for key, decay in _DECAYS.items():
            totals = basket_counts if decay == 1 else (1 - decay**basket_counts) / (1 - decay)
            decayed = np.bincount(statistics.pair_indices, decay**statistics.later_counts)
            pair_features[key] = np.log1p(20 * decayed / totals[history.users])
        mean_intervals = (statistics.since_first - statistics.since_last + 1) / counts
        pair_features |= {
            "frequency_since_first": counts / (statistics.since_first + 2),
            "baskets_since_last": np.log1p(statistics.since_last),
            "intervals_since_last": np.log1p(statistics.since_last / mean_intervals),
        }
        purchase_totals = np.bincount(history.users, counts)
        return {
            **batch.gather_pair_features(pair_features, candidates),
            **dict(zip(_ITEM_KEYS, self.item_rates[:, candidates], strict=True)),
            "basket_count": np.log(basket_counts)[:, None],
            "mean_basket_size": np.log(purchase_totals / basket_counts)[:, None],
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"basket_rates": self.item_rates}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        return cls(arrays["basket_rates"]) if "basket_rates" in arrays else None

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.item_rates.shape == (len(_ITEM_KEYS), shape[1])


def _compute_log_rates(train: Pairs, successes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return the log of each item's smoothed success rate, from counts for each pair."""
    prior = (successes.sum() + 1) / (trials.sum() + 1)
    item_successes, item_trials = (
        np.bincount(train.items, counts, train.item_count) for counts in (successes, trials)
    )
    return np.log((item_successes + _PRIOR_COUNT * prior) / (item_trials + _PRIOR_COUNT))
