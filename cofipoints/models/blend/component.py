"""The interface of a blend component: one base model, or one group of reranker features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy import float32

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.sparse import make_csr_matrix
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.blend.time_binning import TimeBinning, get_times
from cofipoints.models.linear.neighbors import subsample_rows
from cofipoints.ranking.dense_item_weights import get_weights_or_ones
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.sparse_item_weights import SparseItemWeights, multiply_to_dense
from cofipoints.splitting.masks import count_later_baskets

# By feature key: float arrays of shape (users, candidates), or (users, 1) for a user feature.
type Features = dict[str, np.ndarray]
type Arrays = Mapping[str, np.ndarray]

SCORE_FLOOR = float32(0.01)  # added to a normalized neighborhood score before its logarithm
FAST_DECAY, SLOW_DECAY = float32(0.6), float32(0.9)  # of a pair's weight, for each later basket
_MAX_DECAY_STEPS = 60  # so that no weight underflows
_MAX_HISTORY_LENGTH = 2000  # item-item models take time quadratic in a history's length


class Components(dict[type["BlendComponent"], "BlendComponent"]):
    """Fitted components by class, in registry order."""

    def get_component[C: BlendComponent](self, component_class: type[C]) -> C:
        """Return the fitted component of a class."""
        return cast(C, self[component_class])


@dataclass
class FitContext:
    """The inputs of `BlendComponent.fit`.

    Attributes:
        train: The training pairs of the final model, or of one hold-out.
        config: The resolved hyperparameters.
        repeats: Whether a user's history items are candidates.
        time_binning: The time unit and prediction time, or None without timestamps.
        seed: The random seed.
        thread_count: The maximum number of threads. No result may depend on it.
        components: The components that are already fitted on `train`.
    """

    train: Pairs
    config: ResolvedBlendConfig
    repeats: bool
    time_binning: TimeBinning | None
    seed: int
    thread_count: int
    components: Components = field(default_factory=Components)

    @cached_property
    def subsampled_train(self) -> Pairs:
        """`train` with about `_MAX_HISTORY_LENGTH` items of each longer history."""
        return subsample_rows(self.train, _MAX_HISTORY_LENGTH)[0]


class ItemItemTerm(NamedTuple):
    """A score of the form history vector × sparse item-item matrix.

    Attributes:
        pair_weights: The weight of each pair of the batch's history.
        item_weights: The item-item matrix.
        is_retrieved: Whether the score is part of the retrieval score.
        is_signed: Whether it can be negative. Otherwise its feature is on a log scale.
    """

    pair_weights: np.ndarray
    item_weights: SparseItemWeights
    is_retrieved: bool = False
    is_signed: bool = False


class Batch:
    """A few users, each with a non-empty history, and the values that components share.

    Attributes:
        query: The users.
        history: Their pairs.
        history_indices: The row and the item of each of those pairs.
        weights: The weight of each of those pairs.
        components: The fitted components.
        repeats: Whether history items are candidates.
    """

    def __init__(self, query: Query, components: Components, repeats: bool) -> None:
        self.query, self.components, self.repeats = query, components, repeats
        self.history = query.history
        self.history_indices = self.history.users, self.history.items
        self.weights = get_weights_or_ones(self.history)

    @cached_property
    def recency_ranks(self) -> np.ndarray:
        """For each pair, the number of later distinct times among its user's pairs, as float32."""
        return count_later_baskets(self.history.users, get_times(self.history)).astype(float32)

    def decay_weights(self, decay: float32) -> np.ndarray:
        """Return the pair weights, multiplied by `decay` for each later basket."""
        return self.weights * decay ** np.minimum(self.recency_ranks, _MAX_DECAY_STEPS)

    @cached_property
    def item_item_terms(self) -> dict[str, ItemItemTerm]:
        """The item-item terms of all components, by feature key."""
        terms = (component.get_item_item_terms(self) for component in self.components.values())
        return {key: term for component_terms in terms for key, term in component_terms.items()}

    @cached_property
    def item_item_scores(self) -> dict[str, np.ndarray]:
        """The normalized scores of each term, of shape (users, items)."""
        return {
            key: self.normalize_scores(self.score_term(term))
            for key, term in self.item_item_terms.items()
        }

    def score_term(self, term: ItemItemTerm) -> np.ndarray:
        """Return a term's scores, of shape (users, items), with 0 for ineligible items."""
        history = make_csr_matrix(self.history.user_items, term.pair_weights)
        return self.mask_history(
            multiply_to_dense(history, term.item_weights.matrix, self.query.item_count)
        )

    def mask_history(self, scores: np.ndarray) -> np.ndarray:
        """Set the scores of history items to 0 in place, unless they are candidates."""
        if not self.repeats:
            scores[self.history_indices] = 0
        return scores

    def gather_pair_features(self, pair_values: Arrays, candidates: np.ndarray) -> Features:
        """Turn arrays with one value for each history pair into features. Other items get 0."""
        pair_numbers = np.zeros(self.history.shape, np.int32)
        pair_numbers[self.history_indices] = np.arange(1, len(self.history) + 1)
        indices = np.take_along_axis(pair_numbers, candidates, axis=1)
        return {key: np.append(0, values)[indices] for key, values in pair_values.items()}

    @staticmethod
    def compute_inverse_norms(scores: np.ndarray) -> np.ndarray:
        """Return the reciprocal L2 norm of each row."""
        return 1 / (np.sqrt(np.einsum("ui,ui->u", scores, scores)) + float32(1e-12))

    def normalize_scores(self, scores: np.ndarray) -> np.ndarray:
        """Scale each row to unit L2 norm, in place."""
        scores *= self.compute_inverse_norms(scores)[:, None]
        return scores


class BlendComponent:
    """A base model or a feature group. Every method has a default that contributes nothing.

    Attributes:
        feature_keys: The keys of the features that it may compute. Model files store them, so the
            definition of a released key never changes: a changed feature gets a new key.
    """

    feature_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        """Return the fitted component, or None if it does not apply to this data."""
        return cls()

    def fold_in(self, history: Pairs, config: ResolvedBlendConfig) -> Self:
        """Return the component whose user indices are the rows of `history`."""
        return self

    def get_rankers(self) -> dict[str, Ranker]:
        """Return the base models that can rank on their own, by name, for the hold-out scores."""
        return {}

    def get_item_item_terms(self, batch: Batch) -> dict[str, ItemItemTerm]:
        """Return item-item scores by feature key. They also explain recommendations."""
        return {}

    def adjust_retrieval_scores(self, batch: Batch, scores: np.ndarray) -> None:
        """Add a term to the retrieval scores, of shape (users, items), in place."""

    def generate_candidates(self, batch: Batch) -> np.ndarray | None:
        """Return items to rerank whatever their retrieval score: (users, n), padded with -1."""
        return None

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        """Return the features of `candidates`. By default these are the item-item terms."""
        features = {}
        for key, term in batch.item_item_terms.items():
            if key in self.feature_keys:
                scores = np.take_along_axis(batch.item_item_scores[key], candidates, axis=1)
                features[key] = scores if term.is_signed else np.log(scores + SCORE_FLOOR)
        return features

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted state, by storage keys that no other component uses."""
        return {}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        """Rebuild the component from the arrays of all components; None if it has none there."""
        return cls()

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        """Return whether all shapes and indices are valid for `shape`, (users, items)."""
        return True
