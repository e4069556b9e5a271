"""The containers of a split, and the check that its parts are disjoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import get_indices
from cofipoints.data.returns import apply_returns
from cofipoints.errors import DataError
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting

PART_NAMES = ("train", "valid-history", "valid", "history", "test")


class Holdout(NamedTuple):
    """Training data and held-out targets, by ID.

    Attributes:
        train: The training interactions.
        targets: The held-out interactions.
        description: A noun phrase that completes "The test set is" or "The validation set is".
        horizon: The prediction horizon, as in `PredictionSetting`.
        history: The known interactions of the target users, if they are not in `train`.
        cutoff: The start of the held-out period in nanoseconds, if all users share one.
    """

    train: Events
    targets: Events
    description: str
    horizon: str | None = None
    history: Events | None = None
    cutoff: int | None = None

    def subtract_known_returns(self, returns: Events) -> Self:
        """Subtract from `train` the returns before the cutoff, or before the user's targets."""
        limits = np.full(len(returns.users), self.cutoff or np.iinfo(np.int64).max)
        if self.cutoff is None:
            targets, rows = self.targets.pairs, get_indices(self.targets.users, returns.users)
            first_times = np.full(targets.user_count, np.iinfo(np.int64).max)
            np.minimum.at(first_times, targets.event_users, targets.event_times)
            limits[rows >= 0] = first_times[rows[rows >= 0]]
        known_returns = returns.apply_event_mask(
            returns.pairs.event_times < limits[returns.pairs.event_users]
        )
        return (
            self._replace(train=apply_returns(self.train, known_returns))
            if len(known_returns) and len(self.train)
            else self
        )

    def build_task(self, *, repeats: bool, skips_cold_users: bool) -> EvaluationTask:
        """Return the hold-out by index, optionally without the users who have no history."""
        task = EvaluationTask.from_events(
            self.train, self.targets, PredictionSetting(repeats, self.horizon), self.history
        )
        return task.drop_cold_users() if skips_cold_users else task


class ColdStartHoldout(Holdout):
    """A hold-out whose users or items may all be unknown, for external recommendations."""

    def build_task(self, *, repeats: bool, skips_cold_users: bool) -> EvaluationTask:
        """Return the task. Raises `DataError` if `skips_cold_users` leaves no user."""
        setting = PredictionSetting(repeats, self.horizon)
        task = EvaluationTask.build_unvalidated(self.train, self.targets, setting, self.history)
        if skips_cold_users and task.is_cold.all():
            raise DataError("cold_users: no held-out user has a history, so skip leaves no user")
        return task.drop_cold_users() if skips_cold_users else task


@dataclass(frozen=True)
class Split:
    """One repetition of a split.

    Attributes:
        test: The hold-out of the final evaluation.
        valid: The hold-out of hyperparameter selection, without any test data, or None if unused.
    """

    test: Holdout
    valid: Holdout | None

    def get_parts(self) -> dict[str, Events]:
        """Return the parts by their `PART_NAMES`. The part train excludes the validation set."""
        test, valid = self.test, self.valid
        parts = {"train": test.train, "history": test.history, "test": test.targets}
        if valid:
            parts |= {"train": valid.train, "valid-history": valid.history, "valid": valid.targets}
        return {name: part for name in PART_NAMES if (part := parts.get(name)) is not None}


def validate_disjoint(parts: Sequence[tuple[str | Path, Events]], *, repeats: bool) -> None:
    """Raise `DataError`, with an example, if two of the named parts overlap.

    Without `repeats`, they overlap if they share a (user, item) pair. With it, they overlap if
    both have timestamps and they share a (user, item, time) event.
    """
    for (name, part), (other_name, other) in combinations(parts, 2):
        shared = other.apply_mask(other.mask_shared_pairs(part))
        if len(shared) and not repeats:
            example = f"user {shared.users[0]!s}, item {shared.items[shared.pairs.items[0]]!s}"
            raise DataError(
                f"{name} and {other_name} share {len(shared):,} of their pairs, such as {example}; "
                "enable repeats if a user may interact with an item again"
            )
        if not len(shared) or part.pairs.times is None or other.pairs.times is None:
            continue
        events = _tabulate_events(shared, part).merge(_tabulate_events(part, part))
        if len(events):
            user, item, time = events.iloc[0]
            raise DataError(
                f"{name} and {other_name} share {len(events):,} events with the same user, item "
                f"and time, such as user {part.users[user]!s}, item {part.items[item]!s} at "
                f"{pd.Timestamp(time)}; remove the held-out events from {name}"
            )


def _tabulate_events(events: Events, reference: Events) -> pd.DataFrame:
    """Return the distinct (user, item, time) rows of `events`, by the indices of `reference`."""
    users, items = np.repeat(events.get_pair_indices(reference), events.pairs.counts, axis=1)
    columns = {"user": users, "item": items, "time": events.pairs.event_times}
    return pd.DataFrame(columns).drop_duplicates()
