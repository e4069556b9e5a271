"""The hold-out scores that `fit` reports for a model and for the simple baselines."""

from collections.abc import Mapping

import numpy as np

from cofipoints.evaluation.evaluator import evaluate_top_k
from cofipoints.models.base import Method
from cofipoints.models.baselines.personal_frequency import PersonalFrequency
from cofipoints.models.baselines.popularity import PopRank
from cofipoints.models.baselines.recent_popularity import RecentPopular
from cofipoints.models.training import train_method
from cofipoints.ranking.ranker import Ranker
from cofipoints.splitting.evaluation_task import EvaluationTask

HOLDOUT_K = 10
_BASELINES: dict[str, type[Method]] = {
    "poprank": PopRank,
    "recent-popular": RecentPopular,
    "own-frequent": PersonalFrequency,
}


def compute_ndcg(task: EvaluationTask, top_items: np.ndarray) -> np.ndarray:
    """Return each user's NDCG@k, for `top_items` of shape (users, k)."""
    metric = f"ndcg@{top_items.shape[1]}"
    return evaluate_top_k(task, top_items, [metric])[metric]


def fit_baselines(task: EvaluationTask) -> dict[str, Ranker]:
    """Return the baselines that apply to a task, by method name."""
    applies = True, task.train.times is not None, task.prediction_setting.repeats
    return {
        name: train_method(method, method.Params(), task.train).ranker()
        for (name, method), is_applicable in zip(_BASELINES.items(), applies, strict=True)
        if is_applicable
    }


def format_holdout_scores(scores: Mapping[str, float], description: str) -> list[str]:
    """Return the summary of hold-out scores, whose first entry is the model's."""
    (_, model_score), *others = scores.items()
    baselines = ", ".join(f"{score:.4f} for {name}" for name, score in others if name in _BASELINES)
    base_models = ", ".join(
        f"{name} {score:.4f}" for name, score in others if name not in _BASELINES
    )
    lines = [f"Hold-out NDCG@{HOLDOUT_K} of the base models: {base_models}"] if base_models else []
    comparison = f", against {baselines}" if baselines else ""
    return [*lines, f"Hold-out NDCG@{HOLDOUT_K} is {model_score:.4f}{comparison} ({description})"]
