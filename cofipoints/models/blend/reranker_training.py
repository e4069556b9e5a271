"""Builds the reranker's training data from hold-outs, and cross-validates the reranker by user."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cofipoints.evaluation.evaluator import build_query
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.candidates import Candidates, get_batch_size
from cofipoints.models.blend.component import Batch, Components
from cofipoints.models.blend.reranker import (
    MlpReranker,
    RerankerDataset,
    fit_reranker,
    stack_features,
)
from cofipoints.models.holdout_scores import HOLDOUT_K, compute_ndcg, fit_baselines
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.utils.parallel import map_in_threads

FOLD_COUNT = 4
_MIN_USERS_WITH_POSITIVES = 50


class HoldoutFeatures(NamedTuple):
    """The candidates of one hold-out, from components that were fitted without its targets.

    Attributes:
        task: The hold-out.
        feature_keys: The keys of the features, in order.
        candidates: Item indices of shape (users, candidates).
        inputs: For each user, the reranker's inputs.
        standalone_ndcg: Each user's NDCG under each base model and each baseline, by name.
    """

    task: EvaluationTask
    feature_keys: list[str]
    candidates: np.ndarray
    inputs: list[np.ndarray]
    standalone_ndcg: dict[str, np.ndarray]


def extract_holdout_features(
    task: EvaluationTask,
    components: Components,
    candidate_count: int,
    thread_count: int,
    check_cancelled: Callable[[], None],
) -> HoldoutFeatures:
    """Retrieve candidates for the users of `task`, and compute their features."""
    query, batch_size = build_query(task), get_batch_size(task.train.item_count)
    rankers = fit_baselines(task)
    for component in components.values():
        rankers |= component.get_rankers()

    def extract_batch(start: int) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        check_cancelled()
        batch_query = query.select_rows(np.arange(start, min(start + batch_size, len(query))))
        candidates = Candidates(
            Batch(batch_query, components, task.prediction_setting.repeats), candidate_count
        )
        features = candidates.compute_features()
        top_items = [ranker.rank_top_k(batch_query, HOLDOUT_K).items for ranker in rankers.values()]
        keys = list(features)
        return keys, candidates.items, stack_features(features, keys), np.array(top_items)

    batches = map_in_threads(extract_batch, range(0, len(query), batch_size), thread_count)
    keys, candidates, inputs, top_items = zip(*batches, strict=True)
    ndcg = {
        name: compute_ndcg(task, items)
        for name, items in zip(rankers, np.hstack(top_items), strict=True)
    }
    user_inputs = [user_input for batch_inputs in inputs for user_input in batch_inputs]
    return HoldoutFeatures(task, keys[0], np.concatenate(candidates), user_inputs, ndcg)


def rerank_candidates(
    reranker: MlpReranker, inputs: np.ndarray, candidates: np.ndarray, k: int
) -> np.ndarray:
    """Return the k best of one user's candidates."""
    order = np.argsort(np.where(candidates >= 0, -reranker(inputs), np.inf), kind="stable")
    return candidates[order[:k]]


def fit_reranker_ensemble(
    holdouts: list[HoldoutFeatures],
    seed: int,
    thread_count: int,
    create_progress_callback: Callable[[], ProgressCallback],
) -> tuple[MlpReranker, float] | None:
    """Fit one reranker without each of `FOLD_COUNT` folds of the users, and average them.

    Returns:
        The ensemble and its out-of-fold NDCG, or None if fewer than `_MIN_USERS_WITH_POSITIVES`
        users have a target among their candidates.
    """
    if not holdouts:
        return None
    candidates = np.concatenate([holdout.candidates for holdout in holdouts])
    labels = np.concatenate(
        [holdout.task.targets.contains_items(holdout.candidates) for holdout in holdouts]
    )
    users = np.concatenate([holdout.task.user_ids for holdout in holdouts])
    has_positive = labels.any(axis=1)
    users_with_positives = np.unique(users[has_positive])
    if len(users_with_positives) < _MIN_USERS_WITH_POSITIVES:
        return None
    inputs = [user_input for holdout in holdouts for user_input in holdout.inputs]
    # The targets of a hold-out by time are a whole basket or period.
    is_multi_label = holdouts[0].task.train.times is not None
    dataset = RerankerDataset(inputs, labels, candidates >= 0, is_multi_label)
    folds = np.searchsorted(users_with_positives, users) % FOLD_COUNT
    top_items = np.empty((len(candidates), HOLDOUT_K), np.int32)

    def fit_fold(fold: int) -> MlpReranker:
        rows, rng = (
            np.flatnonzero(has_positive & (folds != fold)),
            np.random.default_rng([seed, fold]),
        )
        reranker = fit_reranker(dataset, rows, rng, create_progress_callback())
        for row in np.flatnonzero(folds == fold).tolist():
            top_items[row] = rerank_candidates(reranker, inputs[row], candidates[row], HOLDOUT_K)
        return reranker

    members = map_in_threads(fit_fold, range(FOLD_COUNT), thread_count)
    boundaries = np.cumsum([len(holdout.candidates) for holdout in holdouts])[:-1]
    ndcg = [
        compute_ndcg(holdout.task, items)
        for holdout, items in zip(holdouts, np.split(top_items, boundaries), strict=True)
    ]
    return MlpReranker.average_ensemble(members), float(np.concatenate(ndcg).mean())
