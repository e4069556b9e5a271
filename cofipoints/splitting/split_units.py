"""The units that a split assigns to its parts, events or user-item pairs; the k-core filter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cofipoints.data.events import Events
from cofipoints.errors import DataError
from cofipoints.splitting.config import SplitConfig


def compute_holdout_size(count: int, fraction: float) -> int:
    """Return `count * fraction`, rounded down but tolerant of floating-point error."""
    return int(round(count * fraction, 6))


def format_percent(fraction: float) -> str:
    """Format 0.125 as 12.5%."""
    return f"{100 * fraction:g}%"


def filter_k_core(data: Events, config: SplitConfig) -> Events:
    """Repeatedly drop the users below `min_user_pairs` and the items below `min_item_pairs`."""
    while len(data):
        pairs = data.pairs
        user_mask = pairs.user_degrees >= config.min_user_pairs
        item_mask = pairs.item_degrees >= config.min_item_pairs
        if user_mask.all() and item_mask.all():
            return data
        data = data.apply_mask(np.repeat(user_mask, pairs.user_degrees) & item_mask[pairs.items])
    raise DataError(
        f"split: no user-item pair is left with min_user_pairs: {config.min_user_pairs} and "
        f"min_item_pairs: {config.min_item_pairs}; lower them"
    )


@dataclass(frozen=True)
class SplitUnits:
    """Interactions as a sequence of units, sorted by user. Masks have one element per unit.

    Attributes:
        data: The interactions.
        are_events: Whether a unit is an event, so that a target may repeat a training pair.
            Otherwise a unit is a distinct user-item pair.
        qualifier: A prefix for nouns in descriptions: "remaining " after the test split.
    """

    data: Events
    are_events: bool
    qualifier: str = ""

    def __len__(self) -> int:
        return int(self.indptr[-1])

    @property
    def noun(self) -> str:
        """The term for one unit in descriptions."""
        return "interaction" if self.are_events else "user-item pair"

    @cached_property
    def indptr(self) -> np.ndarray:
        """The offsets of each user's units, (users + 1,)."""
        indptr, columns = self.data.pairs.user_items.indptr, self.data.pairs.event_columns
        return (columns.indptr[indptr] if self.are_events and columns else indptr).astype(int)

    @property
    def degrees(self) -> np.ndarray:
        """The number of units of each user."""
        return np.diff(self.indptr)

    @property
    def users(self) -> np.ndarray:
        """The user index of each unit."""
        return self.repeat_per_unit(np.arange(len(self.degrees)))

    @cached_property
    def times(self) -> np.ndarray:
        """The timestamp of each unit. That of a pair is its earliest."""
        times, columns = self.data.pairs.event_times, self.data.pairs.event_columns
        assert columns is not None
        return times if self.are_events else np.minimum.reduceat(times, columns.indptr[:-1])

    def with_remainder(self, train: Events) -> Self:
        """Return the units of `train`, the data that remains after the test split."""
        return replace(self, data=train, qualifier="remaining ")

    def repeat_per_unit(self, user_values: np.ndarray) -> np.ndarray:
        """Return for each unit the element of `user_values` that belongs to its user."""
        return np.repeat(user_values, self.degrees)

    def compute_time_ranks(self, rng: np.random.Generator) -> np.ndarray:
        """Return each unit's chronological rank. Ties are random, because ID order is biased."""
        shuffled = rng.permutation(len(self))
        ranks = np.empty(len(self), np.uint32)
        ranks[shuffled[np.argsort(self.times[shuffled], kind="stable")]] = np.arange(len(self))
        return ranks

    def apply_mask(self, mask: np.ndarray) -> Events:
        """Return the units that `mask` selects."""
        return self.data.apply_event_mask(mask) if self.are_events else self.data.apply_mask(mask)

    def select_earlier(self, is_held_out: np.ndarray, *, inclusive: bool = True) -> Events:
        """Return the other units, without their events after their user's first held-out unit.

        Args:
            is_held_out: A mask of each user's latest units.
            inclusive: Whether events at the time of that first held-out unit are kept.
        """
        remaining = self.apply_mask(~is_held_out)
        if self.are_events or not len(remaining):
            return remaining
        held_out_times = np.where(is_held_out, self.times, np.iinfo(np.int64).max)
        user_limits = np.minimum.reduceat(held_out_times, self.indptr[:-1])
        limits = np.repeat(self.repeat_per_unit(user_limits)[~is_held_out], remaining.pairs.counts)
        compare = np.less_equal if inclusive else np.less
        return remaining.apply_event_mask(compare(remaining.pairs.event_times, limits))
