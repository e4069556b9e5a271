"""Evaluation of recommendations from another tool, under the same protocol as built-in methods."""

import numpy as np
import pandas as pd

from cofipoints.data.id_mapping import EncodedColumn, get_indices
from cofipoints.errors import ConfigError, DataError
from cofipoints.evaluation.evaluator import evaluate_top_k
from cofipoints.evaluation.metrics import parse_cutoff
from cofipoints.io.recommendation_reader import ExternalRecommendations
from cofipoints.progress import Watcher
from cofipoints.ranking.popularity import compute_popularity
from cofipoints.splitting.evaluation_task import EvaluationTask, format_disjoint_ids_message


def evaluate_external(
    task: EvaluationTask,
    recommendations: ExternalRecommendations,
    metric_names: list[str],
    watcher: Watcher,
) -> dict[str, np.ndarray]:
    """Like `evaluate_recommender`, for precomputed recommendations.

    Excluded and duplicate items are removed. An item unknown to training keeps its rank, and is a
    hit if it is a target. Equal scores are ordered by ID. A user with neither a history nor
    recommendations gets the most popular items, as under every method.

    Raises:
        ConfigError: If `metric_names` contains auc.
        DataError: If the IDs of `recommendations` do not match those of `task`.
    """
    if "auc" in metric_names:
        raise ConfigError(
            "metrics: auc needs a score for every item, which external recommendations lack"
        )
    k, task = max(map(parse_cutoff, metric_names)), task.extend_catalog()
    users, items = (
        _index_users(recommendations.users, task),
        _index_items(recommendations.items, task),
    )
    is_candidate = (users >= 0) & ~task.exclude.contains_pairs(users, items)
    columns = {
        "user": users,
        "item": items,
        "order": recommendations.order,
        "id_order": recommendations.items.codes,
    }
    rows = pd.DataFrame(columns)[is_candidate].sort_values(["order", "id_order"])
    rows = rows.drop_duplicates(["user", "item"])
    rows["rank"] = rows.groupby("user").cumcount()
    top_rows, top_items = rows[rows["rank"] < k], np.full((len(task.users), k), -1, np.int32)
    top_items[top_rows["user"], top_rows["rank"]] = top_rows["item"]

    needs_fallback = task.is_cold.copy()
    needs_fallback[users[users >= 0]] = False
    popular_items = np.argsort(-compute_popularity(task.train), kind="stable")[:k]
    top_items[needs_fallback, : len(popular_items)] = popular_items
    lengths = (top_items >= 0).sum(axis=1)
    watcher.note(
        f"Of {len(users):,} recommendation rows, {(users < 0).sum():,} belong to users who are not "
        f"evaluated, {(users >= 0).sum() - len(rows):,} are skipped as history items or "
        f"duplicates, and {(rows['item'] >= task.train.item_count).sum():,} are evaluated with an "
        f"item unknown to training. Of {len(top_items):,} evaluated users, "
        f"{needs_fallback.sum():,} have neither recommendations nor a history and get the most "
        f"popular items, {(lengths == 0).sum():,} others have no recommendations, and "
        f"{(lengths < k).sum():,} have fewer than {k} items"
    )
    return evaluate_top_k(task, top_items, metric_names)


def _index_users(column: EncodedColumn, task: EvaluationTask) -> np.ndarray:
    """Return the index in `task.user_ids` of each row's user, or -1."""
    indices = _find_ids(task.user_ids, column.values)
    if (indices < 0).all():
        raise DataError(
            format_disjoint_ids_message(
                "user", ("the recommendations", column.values), ("the test data", task.user_ids)
            )
        )
    return indices[column.codes]


def _index_items(column: EncodedColumn, task: EvaluationTask) -> np.ndarray:
    """Return the index of each row's item. IDs not in `task.item_ids` get distinct higher ones."""
    # The two ranges are searched separately: 13.0 matches 13 only among IDs that are all integers.
    training_ids = task.item_ids[: task.train.item_count]
    unknown_ids = task.item_ids[task.train.item_count :]
    indices = _find_ids(training_ids, column.values)
    unknown_indices = _find_ids(unknown_ids, column.values)
    is_unknown = (indices < 0) & (unknown_indices >= 0)
    indices[is_unknown] = len(training_ids) + unknown_indices[is_unknown]
    is_unmatched = indices < 0
    if is_unmatched.all():
        catalog = "the training or test data", task.item_ids
        raise DataError(
            format_disjoint_ids_message("item", ("the recommendations", column.values), catalog)
        )
    if not is_unknown.any() and task.targets.items.min() >= len(training_ids):
        catalog = "the training data or the recommendations", training_ids
        raise DataError(
            format_disjoint_ids_message("item", ("the test data", unknown_ids), catalog)
        )
    indices[is_unmatched] = len(task.item_ids) + np.arange(is_unmatched.sum())
    return indices[column.codes]


def _find_ids(known_ids: pd.Index, requested_ids: pd.Index) -> np.ndarray:
    """Return the index in `known_ids` of each of `requested_ids`, or -1."""
    indices = get_indices(known_ids, requested_ids)
    # `write_lists` escapes an ID that a spreadsheet would evaluate with a leading apostrophe.
    unescaped_indices = get_indices(known_ids, requested_ids.astype(str).str.removeprefix("'"))
    return np.where(indices >= 0, indices, unescaped_indices)
