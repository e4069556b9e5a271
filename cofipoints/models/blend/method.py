"""cofi-blend: factor and neighborhood models retrieve candidates, and a small MLP reranks them.

1. Hold-outs are split from the training pairs, and the components are fitted on the rest of each.
2. The components compute features of each held-out user's candidates, which train the reranker.
3. The components are fitted on all pairs, and the reranker is kept.
"""

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import Method, ProgressCallback
from cofipoints.models.blend.hyperparameters import BlendParams, resolve_config
from cofipoints.models.blend.ranker import BlendRanker
from cofipoints.models.blend.training import BlendTrainer, FittedBlend
from cofipoints.models.sgd.cofi_points_ui import CofiPointsUI
from cofipoints.ranking.ranker import Ranker
from cofipoints.splitting.internal_splits import MAX_QUERIES, get_max_holdout_count
from cofipoints.utils.parallel import limit_blas_threads


class CofiBlend(Method[BlendParams]):
    label = "cofi-blend"
    Params = BlendParams
    serves_new_users = True
    uses_weights = True
    uses_times = True
    has_holdout_score = True
    implementation_version = 3

    _fitted: FittedBlend | None = None

    def _fit_once(self, report_progress: ProgressCallback = lambda _: None) -> FittedBlend:
        if self._fitted is None:
            with limit_blas_threads(1):
                self._fitted = BlendTrainer(
                    self.params,
                    self.train,
                    self.prediction_setting,
                    self.seed,
                    self.threads,
                    report_progress,
                ).fit_blend()
        return self._fitted

    def advance(self, until: int, tick: ProgressCallback) -> None:
        self._fit_once(tick)

    def ranker(self) -> BlendRanker:
        return self._fit_once().ranker

    def get_notes(self) -> list[str]:
        return self._fit_once().notes

    def get_holdout_ndcg(self) -> dict[str, float]:
        return self._fit_once().holdout_ndcg

    @classmethod
    def fold_in(cls, params: BlendParams, trained: Ranker, history: Pairs) -> Ranker:
        assert isinstance(trained, BlendRanker)
        return trained.fold_in(history)

    @classmethod
    def seconds(cls, params: BlendParams, train: Pairs) -> float:
        cofi_seconds = CofiPointsUI.seconds(resolve_config(params, train).cofi, train)
        holdout_count, query_count = _estimate_holdouts(train)
        return (1 + holdout_count) * (cofi_seconds + 4e-6 * len(train)) + 1e-3 * query_count

    @classmethod
    def memory(cls, params: BlendParams, train: Pairs) -> float:
        candidate_count = _estimate_holdouts(train)[1] * resolve_config(params, train).candidates
        bytes_per_candidate = (
            130 if train.event_columns is None else 190 if train.times is None else 260
        )
        feature_bytes = bytes_per_candidate * candidate_count
        model_bytes = (20 * params.factors + 3000) * sum(train.shape) + 8000 * train.item_count
        return feature_bytes + model_bytes + 80 * len(train) + 1.2e8


def _estimate_holdouts(train: Pairs) -> tuple[int, int]:
    """Return the expected number of hold-outs, and of queries in all of them."""
    holdout_count = min(get_max_holdout_count(train), -(-MAX_QUERIES // train.user_count))
    return holdout_count, min(MAX_QUERIES, holdout_count * train.user_count)
