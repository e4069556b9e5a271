"""The fitted two-stage ranker, and its arrays in a model file."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.errors import ModelFileError
from cofipoints.models.blend.candidates import RETRIEVAL_SCORE_KEY, Candidates, get_batch_size
from cofipoints.models.blend.component import Arrays, Batch, Components
from cofipoints.models.blend.components import COMPONENT_CLASSES
from cofipoints.models.blend.components.factor_models import CofiComponent
from cofipoints.models.blend.components.repeats import RepeatComponent
from cofipoints.models.blend.explanation import find_explanations
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.blend.reranker import MlpReranker, stack_features
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker, Vectors

_MARGIN = 0.01  # between the last candidate's score and that of the next item


@dataclass(eq=False)
class BlendRanker(Ranker, kind="blend"):
    """Orders the candidates by the reranker, and all other items below them by retrieval score."""

    components: Components
    reranker: MlpReranker
    config: ResolvedBlendConfig

    def _create_batch(self, query: Query) -> Batch:
        return Batch(query, self.components, repeats=RepeatComponent in self.components)

    def scores(self, query: Query) -> np.ndarray:
        blocks = query.iterate_blocks(get_batch_size(query.item_count))
        return np.concatenate([self._score_batch(self._create_batch(block)) for _, block in blocks])

    def _score_batch(self, batch: Batch) -> np.ndarray:
        candidates = Candidates(batch, self.config.candidates)
        features, scores = candidates.compute_features(), candidates.retrieval_scores
        reranked = self.reranker(stack_features(features, self.config.signals))
        thresholds = features[RETRIEVAL_SCORE_KEY][:, : self.config.candidates].min(axis=1)
        scores += (reranked.min(axis=1) - thresholds - _MARGIN)[:, None]
        is_candidate = candidates.items >= 0
        scores[is_candidate.nonzero()[0], candidates.items[is_candidate]] = reranked[is_candidate]
        return scores

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        blocks = query.iterate_blocks(get_batch_size(query.item_count))
        return np.concatenate(
            [find_explanations(self._create_batch(block), items[rows]) for rows, block in blocks]
        )

    def fold_in(self, history: Pairs) -> Self:
        """Return the ranker whose user indices are the rows of `history`."""
        components = Components(
            (component_class, component.fold_in(history, self.config))
            for component_class, component in self.components.items()
        )
        return replace(self, components=components)

    def make_item_ranker(self) -> Ranker:
        return self.components.get_component(CofiComponent).factors.make_item_ranker()

    def vectors(self, train: Pairs) -> Vectors:
        factors = self.components.get_component(CofiComponent).factors
        return factors.vectors(train)._replace(is_exact=False)

    def fits(self, users: int, items: int) -> bool:
        return self.reranker.validate_shapes(len(self.config.signals) + 1) and all(
            component.validate_shapes((users, items), self.config)
            for component in self.components.values()
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"choices": np.frombuffer(self.config.model_dump_json().encode(), np.uint8)}
        for component in self.components.values():
            arrays |= add_prefix("parts", component.to_arrays())
        return arrays | add_prefix("scorer", self.reranker.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        component_arrays, components = select_prefix("parts", arrays), Components()
        for component_class in COMPONENT_CLASSES:
            if component := component_class.from_arrays(component_arrays):
                components[component_class] = component
        config = ResolvedBlendConfig.model_validate_json(arrays["choices"].tobytes())
        known_keys = {key for component in components.values() for key in component.feature_keys}
        if unknown_keys := set(config.signals) - known_keys - {RETRIEVAL_SCORE_KEY}:
            raise ModelFileError(
                f"the reranker uses the feature {min(unknown_keys)!r:.60}, which no stored "
                "component computes; upgrade cofipoints, or fit the model again"
            )
        return cls(components, MlpReranker.from_arrays(select_prefix("scorer", arrays)), config)
