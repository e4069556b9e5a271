"""Item-item models of short-term interest, for predicting the next basket."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import (
    FAST_DECAY,
    SLOW_DECAY,
    Arrays,
    Batch,
    BlendComponent,
    FitContext,
    ItemItemTerm,
)
from cofipoints.models.blend.components.random_walk import fit_random_walk
from cofipoints.models.blend.components.ridge import fit_ridges
from cofipoints.models.blend.components.transitions import (
    TransitionComponent,
    count_transitions,
    order_by_time,
    select_latest_pairs,
)
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.linear.neighbors import find_nearest_neighbors, make_divisors
from cofipoints.ranking.sparse_item_weights import SparseItemWeights

_WINDOW_LENGTH = 20  # consecutive pairs of one user; adjacent windows overlap by half
_TWO_HOP_NEIGHBOR_COUNT = 200
_LAST_BASKET_DECAY = float32(0.25)
# The decay of the history that each fitted matrix multiplies, by storage key and feature key.
_DECAYS = {
    "two_hop_transitions": _LAST_BASKET_DECAY,
    "reverse_transitions": FAST_DECAY,
    "window_walk": _LAST_BASKET_DECAY,
    "window_ridge": float32(0.75),
}


@dataclass(eq=False)
class ShortTermComponent(BlendComponent):
    """Holds `item_weights`: one item-item matrix for each key of `_DECAYS`."""

    feature_keys = *_DECAYS, "last_basket_transitions", "slow_transitions"

    item_weights: dict[str, SparseItemWeights]

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        if context.time_binning is None or context.time_binning.cutoff_weight == 1:
            return None
        train, thread_count = select_latest_pairs(context.train), context.thread_count
        transitions = context.components.get_component(TransitionComponent).transitions.matrix
        divisors = make_divisors(np.ones(train.item_count), np.ones(train.item_count))
        two_hop = find_nearest_neighbors(
            transitions, transitions, divisors, _TWO_HOP_NEIGHBOR_COUNT, threads=thread_count
        )
        windows = _split_into_windows(train)
        return cls(
            {
                "two_hop_transitions": SparseItemWeights.from_top_k(two_hop),
                "reverse_transitions": count_transitions(train, thread_count, reverse=True),
                "window_walk": fit_random_walk(windows, thread_count, report_progress),
                "window_ridge": fit_ridges(windows, thread_count, report_progress)[0],
            }
        )

    def get_item_item_terms(self, batch: Batch) -> dict[str, ItemItemTerm]:
        transitions = batch.components.get_component(TransitionComponent).transitions
        return {
            key: ItemItemTerm(
                batch.decay_weights(decay), self.item_weights[key], is_signed=key == "window_ridge"
            )
            for key, decay in _DECAYS.items()
        } | {
            "last_basket_transitions": ItemItemTerm(
                batch.decay_weights(_LAST_BASKET_DECAY), transitions
            ),
            "slow_transitions": ItemItemTerm(batch.decay_weights(SLOW_DECAY), transitions),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for key, weights in self.item_weights.items():
            arrays |= add_prefix(key, weights.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        stored = {key: select_prefix(key, arrays) for key in _DECAYS}
        if not any(stored.values()):
            return None
        return cls({key: SparseItemWeights.from_arrays(weights) for key, weights in stored.items()})

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return all(weights.fits(*shape) for weights in self.item_weights.values())


def _split_into_windows(train: Pairs) -> Pairs:
    """Return one row for each window of a user's pairs in time order. Each pair is in two rows."""
    positions = np.arange(len(train)) - np.repeat(train.user_items.indptr[:-1], train.user_degrees)
    half_windows = train.users.astype(np.int64) << 32 | positions // (_WINDOW_LENGTH // 2)
    _, rows = np.unique(np.concatenate([half_windows, half_windows + 1]), return_inverse=True)
    items = np.tile(train.items[order_by_time(train)], 2)
    return Pairs.from_indices(rows, items, (int(rows.max()) + 1, train.item_count))
