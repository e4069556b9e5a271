"""Full-ranking evaluation: all candidate items are ranked for each user, with no sampling."""

from collections.abc import Iterable

import numpy as np

from cofipoints.evaluation.metrics import TOP_K_METRICS, parse_cutoff
from cofipoints.evaluation.metrics.auc import compute_auc
from cofipoints.evaluation.metrics.metric_input import MetricInput
from cofipoints.ranking.query import Query
from cofipoints.ranking.recommender import Recommender
from cofipoints.splitting.evaluation_task import EvaluationTask

_BYTES_PER_RECOMMENDATION = 32  # item, score, hit flag and the metrics' temporary arrays


def estimate_evaluation_memory(task: EvaluationTask, metric_names: Iterable[str]) -> int:
    """Return the bytes that `evaluate_recommender` needs in addition to the model."""
    return _BYTES_PER_RECOMMENDATION * len(task.users) * max(map(parse_cutoff, metric_names))


def build_query(task: EvaluationTask) -> Query:
    """Return the query for the evaluated users. It does not contain their targets."""
    history = task.history.copy_without_matrix_cache()
    return Query(task.users, history, history if task.exclude is task.history else task.exclude)


def evaluate_top_k(
    task: EvaluationTask, top_items: np.ndarray, metric_names: list[str]
) -> dict[str, np.ndarray]:
    """Like `evaluate_recommender`, for item indices of shape (users, k), padded with -1."""
    hits = task.targets.contains_items(top_items)
    values = {}
    for name in metric_names:
        metric, k = TOP_K_METRICS[name.partition("@")[0]], parse_cutoff(name)
        values[name] = metric(MetricInput(task, top_items[:, :k], hits[:, :k]))
    return values


def _compute_auc_per_user(task: EvaluationTask, model: Recommender) -> np.ndarray:
    values = np.empty(len(task.users))
    for user_rows, ranker, query in model.route_query(build_query(task)):
        for rows, _, block in ranker.score_blocks(query):
            for row, scores in zip(user_rows[rows], block, strict=True):
                excluded, targets = task.exclude.get_row(row), task.targets.get_row(row)
                values[row] = compute_auc(scores, excluded, targets, task.relevant_counts[row])
    return values


def evaluate_recommender(
    task: EvaluationTask, model: Recommender, metric_names: list[str], threads: int = 1
) -> dict[str, np.ndarray]:
    """Rank all candidate items for each user of `task`, and compute the metrics.

    Args:
        task: The users and their ground truth.
        model: A recommender trained on `task.train`.
        metric_names: Full names, such as ndcg@5.
        threads: The thread count for ranking. It does not affect the results.

    Returns:
        For each metric, an array whose mean is the metric value; for most, one element per user.
    """
    top_items = model.rank_top_k(
        build_query(task), max(map(parse_cutoff, metric_names)), threads
    ).items
    values = evaluate_top_k(task, top_items, [name for name in metric_names if name != "auc"])
    if "auc" in metric_names:
        values["auc"] = _compute_auc_per_user(task, model)
    return values
