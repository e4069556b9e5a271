"""`Pairs`: the user-item interaction matrix that a method trains on."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy import sparse

from cofipoints.data.csr_utils import (
    compute_indptr,
    concatenate_ranges,
    filter_indptr,
    make_read_only,
)
from cofipoints.data.event_columns import EventColumns, WeightScaler
from cofipoints.data.event_sorting import sort_events
from cofipoints.kernels.interaction_graph import (
    CsrPattern,
    InteractionGraph,
    build_graph,
    find_entries,
)
from cofipoints.kernels.sparse import CsrMatrix, make_csr_matrix, scatter_rows

MIN_UNIX_TIME = 10**8  # seconds, in 1973; a smaller number may be a counter or a duration


@dataclass(frozen=True, eq=False)
class Pairs:
    """A read-only interaction matrix in CSR format. Each row's items are sorted and distinct.

    Attributes:
        user_items: The item indices of each user.
        item_count: The number of columns, empty ones included.
        event_columns: The events of each pair, or None without repeats, timestamps and weights.
        weight_scaler: The scaler of `weights`. If None, it is fitted on these pairs.
    """

    user_items: CsrPattern
    item_count: int
    event_columns: EventColumns | None = None
    weight_scaler: WeightScaler | None = None

    def __post_init__(self) -> None:
        pattern = CsrPattern(*(make_read_only(array, np.uint32) for array in self.user_items))
        object.__setattr__(self, "user_items", pattern)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def from_sorted(
        cls,
        degrees: np.ndarray,
        items: np.ndarray,
        item_count: int,
        event_columns: EventColumns | None = None,
    ) -> Self:
        """Build from each user's item count, and the concatenation of the users' sorted items."""
        return cls(CsrPattern(compute_indptr(degrees), items), int(item_count), event_columns)

    @classmethod
    def from_indices(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        shape: tuple[int, int],
        times: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Build from one user and item index per event, in any order and with any repeats."""
        keys, item_bits, columns = sort_events(users, items, shape, [times, weights])
        is_first, event_columns = np.ones(len(keys) + 1, bool), None
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
        if not is_first.all():
            keys, event_columns = (
                keys[is_first[:-1]],
                EventColumns(np.flatnonzero(is_first), *columns),
            )
        elif times is not None or weights is not None:
            event_columns = EventColumns(np.arange(len(is_first), dtype=np.uint32), *columns)
        indptr = np.searchsorted(keys, np.arange(shape[0] + 1, dtype=np.uint64) << item_bits)
        indices = keys.astype(np.uint32)
        indices &= (1 << item_bits) - 1
        return cls.from_sorted(np.diff(indptr), indices, shape[1], event_columns)

    @classmethod
    def create_empty(cls, shape: tuple[int, int]) -> Self:
        """Return a matrix of `shape` with no pairs."""
        return cls.from_sorted(np.zeros(shape[0], int), np.zeros(0, int), shape[1])

    def __len__(self) -> int:
        return len(self.items)

    @property
    def user_count(self) -> int:
        """The number of rows, empty ones included."""
        return len(self.user_items.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        """The number of users and of items."""
        return self.user_count, self.item_count

    @property
    def users(self) -> np.ndarray:
        """The uint32 user index of each pair."""
        return np.repeat(np.arange(self.user_count, dtype=np.uint32), self.user_degrees)

    @property
    def items(self) -> np.ndarray:
        """The uint32 item index of each pair."""
        return self.user_items.indices

    @property
    def counts(self) -> np.ndarray:
        """The number of events of each pair."""
        columns = self.event_columns
        return np.ones(len(self), np.uint32) if columns is None else columns.counts

    @property
    def event_users(self) -> np.ndarray:
        """The user of each event."""
        return np.repeat(self.users, self.counts)

    @property
    def event_times(self) -> np.ndarray:
        """The timestamp of each event in nanoseconds. The pairs must have timestamps."""
        assert self.event_columns is not None and self.event_columns.times is not None
        return self.event_columns.times

    @property
    def has_sequence_numbers(self) -> bool:
        """Whether the timestamps are small numbers, such as order numbers, rather than dates."""
        return self.times is not None and bool(abs(self.times).max() < MIN_UNIX_TIME * 10**9)

    @cached_property
    def times(self) -> np.ndarray | None:
        """The latest timestamp of each pair in int64 nanoseconds, or None without timestamps."""
        if self.event_columns is None or self.event_columns.times is None:
            return None
        return make_read_only(
            np.maximum.reduceat(self.event_columns.times, self.event_columns.indptr[:-1])
        )

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The non-negative float32 weight of each pair, with a mean of 1, or None without weights.

        `select_rows` keeps the scaler, so a user's weights do not depend on the other rows.
        """
        columns, scaler = self.event_columns, self._effective_scaler
        if columns is None or columns.weights is None or scaler is None:
            return None
        return make_read_only(scaler.scale_weights(columns.raw_weights), np.float32)

    @cached_property
    def _effective_scaler(self) -> WeightScaler | None:
        columns = self.event_columns
        if self.weight_scaler or columns is None or columns.weights is None or not len(self):
            return self.weight_scaler
        return WeightScaler.from_raw_weights(columns.raw_weights)

    def with_weight_scaler_of(self, train: Pairs) -> Self:
        """Return a copy whose `weights` use the scaler of the training pairs `train`."""
        return replace(self, weight_scaler=train._effective_scaler)

    @cached_property
    def user_degrees(self) -> np.ndarray:
        """The number of items of each user."""
        return make_read_only(np.diff(self.user_items.indptr), np.int64)

    @cached_property
    def item_degrees(self) -> np.ndarray:
        """The number of users of each item."""
        degrees = np.zeros(self.item_count, np.int64)
        np.add.at(degrees, self.items, 1)  # bincount would first copy the items to 64 bits
        return make_read_only(degrees)

    @cached_property
    def item_users(self) -> CsrPattern:
        """The sorted users of each item."""
        indptr = compute_indptr(self.item_degrees)
        transposed = CsrMatrix(indptr, np.empty(len(self), np.uint32), np.empty(0, np.float32))
        matrix = make_csr_matrix(self.user_items)
        scatter_rows(matrix, 0, self.user_count, indptr[:-1].copy(), transposed)
        return CsrPattern(make_read_only(indptr), make_read_only(transposed.indices))

    @cached_property
    def graph(self) -> InteractionGraph:
        """The pairs with a bitmap for fast membership tests, for the samplers."""
        graph = build_graph(self.user_items, self.item_count)
        return graph._replace(bitmap=make_read_only(graph.bitmap))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the shape, the pairs and the event columns."""
        digest = hashlib.sha256(str(self.shape).encode())
        for array in self.user_items:
            digest.update(array.data)
        for key, column in self.event_columns.to_arrays().items() if self.event_columns else ():
            digest.update(key.encode())
            digest.update(column.data)
        return digest.hexdigest()

    @cached_property
    def matrix(self) -> sparse.csr_matrix:
        """A (users, items) SciPy matrix of ones. It shares no memory, so it may be modified."""
        return sparse.csr_matrix(self.to_csr())

    def to_csr(self, weighted: bool = False) -> sparse.csr_array:
        """Return a new float32 user-item matrix of ones, or with `weighted` of any `weights`."""
        weights = self.weights if weighted else None
        values = np.ones(len(self), np.float32) if weights is None else weights.copy()
        indptr, indices = (array.astype(np.int32) for array in self.user_items)
        return sparse.csr_array((values, indices, indptr), self.shape)

    def copy_without_matrix_cache(self) -> Self:
        """Return a shallow copy that shares every cached property except the mutable `matrix`."""
        copy = replace(self)
        vars(copy).update({name: value for name, value in vars(self).items() if name != "matrix"})
        return copy

    def contains_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return whether each (user, item) is a pair. The index -1 denotes an unknown ID."""
        is_contained = np.empty(len(users), bool)
        users, items = make_read_only(users, np.int32), make_read_only(items, np.int32)
        find_entries(self.user_items, users, items, is_contained)
        return is_contained

    def contains_items(self, items: np.ndarray) -> np.ndarray:
        """Return whether each row has each of its `items`, (users, k). -1 is never contained."""
        users = np.repeat(np.arange(len(items), dtype=np.int32), items.shape[1])
        return self.contains_pairs(users, items.ravel()).reshape(items.shape)

    def get_row(self, user: int) -> np.ndarray:
        """Return the sorted item indices of `user`."""
        return self.items[self.user_items.indptr[user] : self.user_items.indptr[user + 1]]

    def select_rows(self, users: np.ndarray) -> Self:
        """Return one row for each of `users`. The index -1 gives an empty row."""
        degrees = np.where(users >= 0, self.user_degrees[users], 0)
        indices = concatenate_ranges(self.user_items.indptr[users], degrees)
        columns = None if self.event_columns is None else self.event_columns.select_pairs(indices)
        pattern = CsrPattern(compute_indptr(degrees), self.items[indices])
        return type(self)(pattern, self.item_count, columns, self._effective_scaler)

    def apply_mask(self, mask: np.ndarray) -> Self:
        """Select pairs, with all their events, by a boolean mask. The shape is unchanged."""
        columns = self.event_columns
        return self._filter_pairs(
            mask, None if columns is None else columns.select_pairs(np.flatnonzero(mask))
        )

    def apply_event_mask(self, mask: np.ndarray) -> Self:
        """Select events by a boolean mask, and drop the pairs left without an event."""
        columns = self.event_columns
        pair_mask, columns = (mask, None) if columns is None else columns.apply_mask(mask)
        return self._filter_pairs(pair_mask, columns)

    def _filter_pairs(self, mask: np.ndarray, event_columns: EventColumns | None) -> Self:
        pattern = CsrPattern(filter_indptr(self.user_items.indptr, mask), self.items[mask])
        return type(self)(pattern, self.item_count, event_columns)

    def drop_unused_columns(self, *, times: bool, repeats: bool) -> Self:
        """Drop the timestamps unless `times` is set.

        The event counts are dropped too, unless `repeats` is set or timestamps or weights remain.
        """
        if self.event_columns is None:
            return self
        columns = self.event_columns if times else replace(self.event_columns, times=None)
        is_needed = repeats or columns.times is not None or columns.weights is not None
        return replace(self, event_columns=columns if is_needed else None)
