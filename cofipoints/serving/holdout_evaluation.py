"""Evaluates a trained model on test data, or a fit on an internal hold-out."""

from collections.abc import Sequence

import numpy as np

from cofipoints.data.events import Events
from cofipoints.data.pairs import Pairs
from cofipoints.errors import CofiError
from cofipoints.evaluation.config import MetricConfig
from cofipoints.evaluation.evaluator import build_query, evaluate_recommender
from cofipoints.io.interaction_reader import EMPTY_SCHEMA, Data, read
from cofipoints.models.holdout_scores import (
    HOLDOUT_K,
    compute_ndcg,
    fit_baselines,
    format_holdout_scores,
)
from cofipoints.progress import Watcher
from cofipoints.ranking.recommender import Recommender
from cofipoints.serving.fit_job import FitJob
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting
from cofipoints.splitting.internal_splits import InternalSplitter
from cofipoints.splitting.split import validate_disjoint
from cofipoints.utils.system_limits import count_usable_cores

_MIN_HOLDOUT_USERS = 20


def compute_metric_means(
    metric_values: dict[str, np.ndarray], metric_names: list[str]
) -> dict[str, float]:
    """Return the mean of each metric in `metric_names`."""
    return {name: float(metric_values[name].mean()) for name in metric_names}


def evaluate_model(
    recommender: Recommender,
    train: Events,
    repeats: bool,
    test_data: Data,
    k: int | Sequence[int],
    metrics: Sequence[str],
) -> dict[str, float]:
    """Return the metric means of `Model.evaluate`, on the task that `run` would build."""
    metric_names = MetricConfig.from_values({"k": k, "metrics": metrics}).metric_names
    timed = None if repeats and train.pairs.times is not None else False  # for the overlap check
    test = read(test_data, timed=timed, reference_schema=train.schema or EMPTY_SCHEMA)
    validate_disjoint([("the training data", train), ("the test data", test)], repeats=repeats)
    task = EvaluationTask.from_events(train, test, PredictionSetting(repeats))
    metric_values = evaluate_recommender(task, recommender, metric_names, count_usable_cores())
    return compute_metric_means(metric_values, metric_names)


def compute_holdout_scores(
    job: FitJob, name: str, train: Pairs, watcher: Watcher
) -> tuple[dict[str, float], list[str]]:
    """Fit again without one hold-out; return the NDCG@10 by model name, and its summary."""
    splitter = InternalSplitter(train, job.prediction_setting, job.seed)
    task = next(splitter.generate_tasks(), None)
    if task is None or len(task.users) < _MIN_HOLDOUT_USERS:
        return {}, [
            f"No hold-out score: too few users to hold out ({splitter}){splitter.format_advice()}"
        ]
    try:
        _, recommender = job.fit_model(task.train, "Refitting for a hold-out score", watcher)
        top_items = recommender.rank_top_k(build_query(task), HOLDOUT_K, count_usable_cores()).items
    except CofiError as error:  # the model itself is valid, and is still returned
        return {}, [f"No hold-out score: {error}"]
    scores = {name: float(compute_ndcg(task, top_items).mean())}
    for baseline, ranker in fit_baselines(task).items():
        baseline_items = ranker.rank_top_k(build_query(task), HOLDOUT_K).items
        scores.setdefault(baseline, float(compute_ndcg(task, baseline_items).mean()))
    return scores, format_holdout_scores(scores, f"{splitter}; {len(task.users):,} users")
