"""Item-to-item transitions, and item-item scores of a history that decays with recency."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.csr_utils import compute_indptr, concatenate_ranges
from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import make_csr_matrix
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
from cofipoints.models.blend.components.random_walk import RandomWalkComponent
from cofipoints.models.blend.components.ridge import RidgeComponent
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.blend.time_binning import get_times
from cofipoints.models.linear.neighbors import find_nearest_neighbors, make_divisors
from cofipoints.ranking.sparse_item_weights import SparseItemWeights

_WINDOW = 15  # the maximum distance of a transition, in pairs
_MAX_PAIRS = 1_000_000  # only the latest are counted
_NEIGHBOR_COUNT = 100


@dataclass(eq=False)
class TransitionComponent(BlendComponent):
    """Holds `transitions`: weights from each item to those that users consumed soon after it."""

    feature_keys = "quickly fading walk", "slowly fading ridge", "follows"

    transitions: SparseItemWeights

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        if context.time_binning is None:
            return None
        return cls(count_transitions(select_latest_pairs(context.train), context.thread_count))

    def get_item_item_terms(self, batch: Batch) -> dict[str, ItemItemTerm]:
        compute_rp3beta_weights = batch.components.get_component(RandomWalkComponent).item_weights
        ridge = batch.components.get_component(RidgeComponent).high_penalty
        fast, slow = batch.decay_weights(FAST_DECAY), batch.decay_weights(SLOW_DECAY)
        return {
            "quickly fading walk": ItemItemTerm(fast, compute_rp3beta_weights, is_retrieved=True),
            "slowly fading ridge": ItemItemTerm(slow, ridge, is_signed=True),
            "follows": ItemItemTerm(fast, self.transitions, is_retrieved=True),
        }

    def to_arrays(self) -> dict[str, np.ndarray]:
        return add_prefix("timeline.follows", self.transitions.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        transitions = select_prefix("timeline.follows", arrays)
        return cls(SparseItemWeights.from_arrays(transitions)) if transitions else None

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        return self.transitions.fits(*shape)


def select_latest_pairs(train: Pairs) -> Pairs:
    """Return at most `_MAX_PAIRS` pairs."""
    if len(train) <= _MAX_PAIRS:
        return train
    is_selected = np.zeros(len(train), bool)
    is_selected[np.argsort(get_times(train), kind="stable")[-_MAX_PAIRS:]] = True
    return train.apply_mask(is_selected)


def order_by_time(train: Pairs, reverse: bool = False) -> np.ndarray:
    """Return the pair indices by user and time. Ties get a fixed random order, free of ID bias."""
    shuffled = np.random.default_rng(0).permutation(len(train))
    times = get_times(train)[shuffled]
    return shuffled[np.lexsort((-times if reverse else times, train.users[shuffled]))]


def count_transitions(train: Pairs, thread_count: int, reverse: bool = False) -> SparseItemWeights:
    """Return weights from each item to those soon after it, or with `reverse` soon before it."""
    sequence, positions = train.items[order_by_time(train, reverse)], np.arange(len(train))
    row_ends = np.repeat(train.user_items.indptr[1:], train.user_degrees)
    successor_counts = np.minimum(row_ends - positions - 1, _WINDOW)
    successors = concatenate_ranges(positions + 1, successor_counts)
    distances = successors - np.repeat(positions.astype(np.uint32), successor_counts)
    item_positions = Pairs.from_indices(sequence, positions, (train.item_count, len(train)))
    successor_items = CsrPattern(compute_indptr(successor_counts), sequence[successors])
    degrees = np.maximum(train.item_degrees, 1.0)
    neighbors = find_nearest_neighbors(
        make_csr_matrix(item_positions.user_items),
        make_csr_matrix(successor_items, distances.astype(float32) ** -0.5),
        make_divisors(degrees**0.5, degrees**0.3),
        _NEIGHBOR_COUNT,
        threads=thread_count,
    )
    return SparseItemWeights.from_top_k(neighbors)
