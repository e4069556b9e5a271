"""Looks up the events of training data or of a request history by user ID."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import IdIndex, get_indices
from cofipoints.data.pairs import Pairs
from cofipoints.splitting.time_distribution import TimeDistribution

# From this many IDs, rehashing the known IDs in Arrow is faster than Python dictionary lookups.
_MIN_BATCH_LOOKUP_SIZE = 4096


class EventArrays(NamedTuple):
    """Events in COO format, by query row and the model's item index."""

    rows: np.ndarray
    items: np.ndarray
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def from_parts(cls, parts: list[Self]) -> Self:
        """Concatenate `parts`, and drop each optional column that one of them lacks."""
        columns: list[Any] = [
            None if any(array is None for array in arrays) else np.concatenate(arrays)
            for arrays in zip(*parts, strict=True)
        ]
        return cls(*columns)

    def apply_mask(self, mask: np.ndarray) -> Self:
        """Return the events that a boolean mask selects."""
        columns: list[Any] = [None if column is None else column[mask] for column in self]
        return type(self)(*columns)


def _get_times_and_weights(pairs: Pairs) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the per-event timestamps and raw weights, each None if absent."""
    columns = pairs.event_columns
    return (None, None) if columns is None else (columns.times, columns.weights)


class UserEventIndex:
    """An index of events by user ID.

    Attributes:
        item_indices: The model's index of each item of the events, or -1 if it is unknown.
    """

    def __init__(self, events: Events, item_indices: np.ndarray) -> None:
        self._events, self.item_indices = events, item_indices

    @cached_property
    def _user_index(self) -> IdIndex:
        return IdIndex(self._events.users)

    def get_user_indices(self, user_ids: pd.Index) -> np.ndarray:
        """Return the int64 index of each user in the events, or -1 if absent."""
        if len(user_ids) >= _MIN_BATCH_LOOKUP_SIZE:
            return get_indices(self._events.users, user_ids).astype(np.int64)
        return self._user_index.get_indices(user_ids.tolist()).astype(np.int64)

    def has_known_items(self, user_ids: pd.Index) -> np.ndarray:
        """Return the mask of the users who have an event with an item that the model knows."""
        pairs = self._events.pairs
        has_known_item = np.zeros(pairs.user_count + 1, bool)  # the last is for the index -1
        has_known_item[pairs.users[self.item_indices[pairs.items] >= 0]] = True
        return has_known_item[self.get_user_indices(user_ids)]

    def get_events(self, user_ids: pd.Index) -> EventArrays:
        """Return the users' events with known items. `rows` indexes `user_ids`."""
        pairs = self._events.pairs.select_rows(self.get_user_indices(user_ids))
        rows, items = (np.repeat(indices, pairs.counts) for indices in (pairs.users, pairs.items))
        events = EventArrays(rows, self.item_indices[items], *_get_times_and_weights(pairs))
        return events.apply_mask(events.items >= 0)


class TrainingIndex:
    """A model's training data, with lookup structures that are built on first use.

    Attributes:
        events: The training data.
        positives: The index of its positive events.
    """

    def __init__(self, events: Events) -> None:
        self.events = events
        self.positives = UserEventIndex(events, np.arange(len(events.items)))
        self._times, self._weights = _get_times_and_weights(events.pairs)

    @cached_property
    def item_index(self) -> IdIndex:
        """The map from item ID to the model's item index."""
        return IdIndex(self.events.items)

    @cached_property
    def non_positives(self) -> UserEventIndex | None:
        """The index of the non-positive training pairs, or None if there are none."""
        return self.index_events(self.events.non_positive_pairs)

    def index_events(self, events: Events | None) -> UserEventIndex | None:
        """Return an index of `events` on the model's items, or None if they are None or empty."""
        return UserEventIndex(events, self.item_index.get_indices(events.items)) if events else None

    @cached_property
    def _end_time(self) -> int:
        return TimeDistribution(self.events.pairs).end

    @cached_property
    def _median_weight(self) -> np.generic | None:
        return None if self._weights is None else np.median(self._weights)

    def align_columns(self, events: EventArrays) -> EventArrays:
        """Return `events` with exactly the optional columns of the training data.

        Missing timestamps are the end time of training, and missing weights are its median weight.
        """
        count, times, weights = len(events.rows), None, None
        if self._times is not None:
            times = np.full(count, self._end_time) if events.times is None else events.times
        if self._weights is not None:
            weights = (
                np.full(count, self._median_weight) if events.weights is None else events.weights
            )
        return events._replace(times=times, weights=weights)
