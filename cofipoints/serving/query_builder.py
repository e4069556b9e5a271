"""Builds a `Query` from user IDs and an optional request history."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cofipoints.data.events import Events
from cofipoints.data.pairs import Pairs
from cofipoints.errors import ConfigError
from cofipoints.ranking.query import Query
from cofipoints.serving.interaction_index import EventArrays, TrainingIndex
from cofipoints.serving.result_table import format_example_ids


def parse_ids(values: Any, role: str) -> pd.Index:
    """Return the distinct IDs of a scalar or an iterable. `role` is user or item, for errors."""
    if hasattr(values, "columns"):
        raise ConfigError(f"expected {role} ids, not a table; give one of its columns")
    if isinstance(values, np.ndarray):
        values = np.atleast_1d(values)
    values = values if pd.api.types.is_list_like(values) else [values]
    return pd.Index(list(dict.fromkeys(_parse_id(value, role) for value in values)))


def _parse_id(value: Any, role: str) -> object:
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if isinstance(value, str):
        value = value.strip()  # as the reader does
    if pd.api.types.is_list_like(value) or pd.isna(value) or value == "":
        raise ConfigError(
            f"{value!r:.60} is not a valid {role} id; give a number or a non-empty string"
        )
    return value


class QueryBuilder:
    """Builds the queries of one request, whose users may be in training, `history`, both or none.

    Args:
        training: The model's training data.
        repeats: Whether a user's positive items remain candidates.
        history: The events that the request adds to the training data.
        is_anonymous: Whether the users of `history` are matrix row numbers rather than IDs, and
            therefore never training users.
    """

    def __init__(
        self,
        training: TrainingIndex,
        repeats: bool,
        history: Events | None,
        is_anonymous: bool = False,
    ) -> None:
        self._training, self._repeats, self._history = training, repeats, history
        self._is_anonymous = is_anonymous
        self._history_index = training.index_events(history)
        non_positives = (
            None if is_anonymous else training.non_positives,
            None if history is None else training.index_events(history.non_positive_pairs),
        )
        self._non_positives = [index for index in non_positives if index is not None]

    def resolve_user_ids(self, users: object) -> pd.Index:
        """Return the IDs in `users`; for None, the users of the history, or else of training."""
        if users is not None:
            return self._normalize_ids(parse_ids(users, "user"))
        if self._history is None:
            return self._training.events.users
        if self._history.non_positive_pairs is None:
            return self._normalize_ids(self._history.users)
        other_ids = self._history.non_positive_pairs.users
        if self._history_index is not None:
            other_ids = other_ids[self._history_index.get_user_indices(other_ids) < 0]
        return self._normalize_ids(pd.Index([*self._history.users, *other_ids]))

    def _normalize_ids(self, user_ids: pd.Index) -> pd.Index:
        """Return the distinct IDs in their training representation, such as 13 for 13.0."""
        indices = self._get_training_indices(user_ids)
        training_ids = self._training.events.users[indices].tolist()
        normalized_ids = (
            training_id if is_known and str(training_id) != str(user_id) else user_id
            for user_id, training_id, is_known in zip(
                user_ids.tolist(), training_ids, indices >= 0, strict=True
            )
        )
        return pd.Index(list(dict.fromkeys(normalized_ids)))

    def _get_training_indices(self, user_ids: pd.Index) -> np.ndarray:
        if self._is_anonymous:
            return np.full(len(user_ids), -1)
        return self._training.positives.get_user_indices(user_ids)

    def list_warnings(self, user_ids: pd.Index) -> list[str]:
        """Return the warnings about unknown items, merged histories and unknown users."""
        messages, is_known = [], self._get_training_indices(user_ids) >= 0
        has_history = np.zeros(len(user_ids), bool)
        if self._history_index is not None:
            has_history = self._history_index.has_known_items(user_ids)
            if unknown_count := np.count_nonzero(self._history_index.item_indices < 0):
                messages.append(f"Ignoring {unknown_count:,} items that the model does not know")
        if merged_count := np.count_nonzero(is_known & has_history):
            messages.append(f"{merged_count:,} users of the history keep their training items too")
        if (is_cold := ~is_known & ~has_history).any():
            examples = format_example_ids(user_ids[is_cold])
            messages.append(f"Unknown users get the most popular items: {examples}")
        return messages

    def build_query(self, user_ids: pd.Index, allowed: np.ndarray | None) -> Query:
        """Return the query for `user_ids`. A training user with a new event is folded in."""
        users = self._get_training_indices(user_ids)
        original_users = users.copy()
        if self._history_index is None:
            history = self._training.events.pairs.select_rows(users)
        else:
            events = self._history_index.get_events(user_ids)
            if (users >= 0).any():
                events, changed_rows = self._merge_with_training(user_ids, events)
                users[changed_rows] = -1
            history = self._build_history(self._training.align_columns(events), len(user_ids))
        exclude = self._build_exclusions(user_ids, history)
        return Query(users, history, exclude, allowed, original_users)

    def _merge_with_training(
        self, user_ids: pd.Index, request: EventArrays
    ) -> tuple[EventArrays, np.ndarray]:
        """Return the users' training and `request` events, and the rows that have a new event."""
        training = self._training.positives.get_events(user_ids)
        aligned = self._training.align_columns(request)
        # With repeats, a request event without a timestamp is a further purchase.
        compares_times = training.times is not None and (request.times is not None or self._repeats)
        compares_weights = training.weights is not None and request.weights is not None
        is_new = ~_is_contained(aligned, training, compares_times, compares_weights)
        changed_rows = np.unique(aligned.rows[is_new])
        if training.times is None:
            return EventArrays.from_parts([training, aligned.apply_mask(is_new)]), changed_rows
        aligned = aligned.apply_mask(np.isin(aligned.rows, changed_rows))
        is_replaced = _is_contained(training, aligned, compares_times=True, compares_weights=False)
        return EventArrays.from_parts([training.apply_mask(~is_replaced), aligned]), changed_rows

    def _build_history(self, events: EventArrays, user_count: int) -> Pairs:
        shape = user_count, len(self._training.events.items)
        pairs = Pairs.from_indices(events.rows, events.items, shape, events.times, events.weights)
        pairs = pairs.drop_unused_columns(times=True, repeats=self._repeats)
        return pairs.with_weight_scaler_of(self._training.events.pairs)

    def _build_exclusions(self, user_ids: pd.Index, history: Pairs) -> Pairs:
        """Return the non-positive pairs and, without repeats, the pairs of `history`."""
        if not self._non_positives:
            return Pairs.create_empty(history.shape) if self._repeats else history
        events = EventArrays.from_parts(
            [index.get_events(user_ids) for index in self._non_positives]
        )
        if self._repeats:  # a pair with both positive and non-positive events is positive
            events = events.apply_mask(~history.contains_pairs(events.rows, events.items))
        else:
            events = EventArrays.from_parts([events, EventArrays(history.users, history.items)])
        return Pairs.from_indices(events.rows, events.items, history.shape)


def _is_contained(
    events: EventArrays, others: EventArrays, compares_times: bool, compares_weights: bool
) -> np.ndarray:
    """Return whether `others` has each event, by user, item and the selected columns."""
    is_compared = True, True, compares_times, compares_weights
    keys, other_keys = (
        pd.MultiIndex.from_arrays([*compress(arrays, is_compared)]) for arrays in (events, others)
    )
    return keys.isin(other_keys)
