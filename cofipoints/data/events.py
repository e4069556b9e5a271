"""`Events`: interactions with their external user and item IDs."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from cofipoints.data.id_mapping import EncodedColumn, concatenate_columns, get_indices, sort_ids
from cofipoints.data.pairs import Pairs

_MAX_SERIAL_ROWS = 100_000  # up to this row count, starting threads costs more than it saves


class TableSchema(NamedTuple):
    """A table's schema, which a model stores as JSON and applies to later tables.

    Attributes:
        columns: The column names; empty strings if the table has no header.
        keys: The 1-based column position of each role, such as `user`, and the options that
            interpret the values, such as `min_rating` and `time_format`.
    """

    columns: list[str]
    keys: dict[str, Any]

    def get_indices(self) -> dict[str, int]:
        """Return the 0-based column index of each role."""
        roles = "user", "item", "rating", "weight", "event", "time", "basket"
        return {role: self.keys[role] - 1 for role in roles if role in self.keys}

    def get_names(self) -> dict[str, str]:
        """Return the column name of each role."""
        return {role: self.columns[index] for role, index in self.get_indices().items()}


@dataclass(frozen=True, eq=False)
class Events:
    """Interaction data with external IDs. Its length is the number of distinct user-item pairs.

    Attributes:
        users: The ID of each user index. Every user has at least one pair.
        items: The ID of each item index. Every item has at least one pair.
        pairs: The positive interactions by index, with any repeats, timestamps and weights.
        non_positive_pairs: The pairs that have rows but no positive one, such as low ratings. No
            method trains on them.
        schema: The source table's schema, if it can be applied to another table.
        returns: Product returns that are not yet subtracted, because a temporal split may only
            subtract those before its cutoff.
    """

    users: pd.Index
    items: pd.Index
    pairs: Pairs
    non_positive_pairs: Events | None = None
    schema: TableSchema | None = None
    returns: Events | None = None

    @classmethod
    def from_columns(
        cls,
        users: EncodedColumn,
        items: EncodedColumn,
        times: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Build from columns with one row per event, in any order."""
        with ThreadPoolExecutor() as pool:
            map_columns = pool.map if len(users.codes) > _MAX_SERIAL_ROWS else map
            users, items = map_columns(sort_ids, (users, items))
        shape = len(users.values), len(items.values)
        pairs = Pairs.from_indices(users.codes, items.codes, shape, times, weights)
        return cls(users.values, items.values, pairs)

    @classmethod
    def from_parts(cls, *parts: Events) -> Self:
        """Return the union of the events of `parts`, which must be in chronological order.

        If only some parts have timestamps, a part without them gets the latest timestamp of the
        preceding parts, or else the earliest of all. If only some have weights, the others get the
        median weight.
        """
        id_columns = zip(*(part._get_event_id_columns() for part in parts), strict=True)
        users, items = (concatenate_columns(list(columns)) for columns in id_columns)
        times = _concatenate_event_column(parts, "times")
        merged = cls.from_columns(users, items, times, _concatenate_event_column(parts, "weights"))
        non_positive = [part.non_positive_pairs for part in parts if part.non_positive_pairs]
        return (
            merged.with_non_positive_pairs(Events.from_parts(*non_positive))
            if non_positive
            else merged
        )

    def with_non_positive_pairs(self, candidates: Events) -> Self:
        """Return a copy whose `non_positive_pairs` are the `candidates` that are not in `pairs`."""
        mask = ~candidates.mask_shared_pairs(self)
        pairs_only = replace(candidates, pairs=replace(candidates.pairs, event_columns=None))
        return replace(self, non_positive_pairs=pairs_only.apply_mask(mask) if mask.any() else None)

    def get_pair_indices(self, reference: Events) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's user and item index in `reference`, or -1 for an unknown ID."""
        users = get_indices(reference.users, self.users)[self.pairs.users]
        return users, get_indices(reference.items, self.items)[self.pairs.items]

    def mask_shared_pairs(self, other: Events) -> np.ndarray:
        """Return the mask of the pairs that are also in `other`, matched by ID."""
        return other.pairs.contains_pairs(*self.get_pair_indices(other))

    def __len__(self) -> int:
        return len(self.pairs)

    def get_id_columns(self) -> tuple[EncodedColumn, EncodedColumn]:
        """Return the user and the item of each distinct pair."""
        pairs = self.pairs
        return EncodedColumn(pairs.users, self.users), EncodedColumn(pairs.items, self.items)

    def _get_event_id_columns(self) -> list[EncodedColumn]:
        return [
            EncodedColumn(np.repeat(codes, self.pairs.counts), values)
            for codes, values in self.get_id_columns()
        ]

    def to_frame(self) -> pd.DataFrame:
        """Return the distinct pairs, with the columns user and item."""
        return pd.DataFrame(
            {"user": self.users[self.pairs.users], "item": self.items[self.pairs.items]}
        )

    def apply_mask(self, mask: np.ndarray) -> Events:
        """Select pairs by a boolean mask, and drop the users and items left without a pair."""
        return self._drop_unused_ids(self.pairs.apply_mask(mask))

    def apply_event_mask(self, mask: np.ndarray) -> Events:
        """Like `apply_mask`, for a mask over the events of `pairs.event_columns`."""
        return self._drop_unused_ids(self.pairs.apply_event_mask(mask))

    def _drop_unused_ids(self, subset: Pairs) -> Events:
        user_mask, item_mask = subset.user_degrees > 0, subset.item_degrees > 0
        items = (np.cumsum(item_mask) - 1).astype(np.uint32)[subset.items]
        degrees = subset.user_degrees[user_mask]
        pairs = Pairs.from_sorted(degrees, items, int(item_mask.sum()), subset.event_columns)
        return Events(self.users[user_mask], self.items[item_mask], pairs)

    def drop_unused_columns(self, *, times: bool, repeats: bool) -> Self:
        """Return a copy with `Pairs.drop_unused_columns` applied to `pairs`."""
        return replace(self, pairs=self.pairs.drop_unused_columns(times=times, repeats=repeats))

    def reindex_items(self, item_ids: pd.Index) -> Pairs:
        """Return the pairs with item indices into `item_ids`. Pairs of other items are dropped."""
        items = get_indices(item_ids, self.items)[self.pairs.items]
        known, items = self.pairs.apply_mask(items >= 0), items[items >= 0]
        # Other representations of the same IDs may sort differently, or map to one index.
        keys = known.users.astype(np.int64) * len(item_ids) + items
        _, order = np.unique(keys, return_index=True)
        degrees = np.bincount(known.users[order], minlength=known.user_count)
        columns = None if known.event_columns is None else known.event_columns.select_pairs(order)
        return Pairs.from_sorted(degrees, items[order], len(item_ids), columns)

    @property
    def digest(self) -> str:
        """The SHA-256 of `pairs` and of the IDs."""
        ids = "\n".join([*self.users.astype(str), *self.items.astype(str)])
        return hashlib.sha256(f"{self.pairs.digest} {ids}".encode()).hexdigest()


def _concatenate_event_column(
    parts: Sequence[Events], name: Literal["times", "weights"]
) -> np.ndarray | None:
    """Concatenate one event column of `parts`, and fill it in as `Events.from_parts` describes."""
    columns: list[Any] = [getattr(part.pairs.event_columns, name, None) for part in parts]
    present = [column for column in columns if column is not None and len(column)]
    if not present:
        return None
    for index in [index for index, column in enumerate(columns) if column is None]:
        if name == "times":
            earliest = min(times.min() for times in present)
            fill_value = max([earliest, *(times.max() for times in columns[:index] if len(times))])
        else:
            fill_value = np.median(np.concatenate(present))
        columns[index] = np.full(parts[index].pairs.counts.sum(), fill_value)
    return np.concatenate(columns)
