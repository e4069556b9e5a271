"""`EvaluationTask`: training data, histories and ground truth, by index."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import concatenate_columns, get_indices
from cofipoints.data.pairs import Pairs
from cofipoints.errors import DataError
from cofipoints.splitting.horizon import CUTOFF


def format_disjoint_ids_message(
    role: str, first: tuple[str, pd.Index], second: tuple[str, pd.Index]
) -> str:
    """Return the error message for two disjoint (name, IDs) sets, with an example of each."""
    (name, ids), (other_name, other_ids) = first, second
    return (
        f"no {role} of {name} is in {other_name}: compare the IDs {str(ids[0])!r:.60} "
        f"of {name} and {str(other_ids[0])!r:.60} of {other_name}"
    )


def _select_unknown_items(events: Events, item_ids: pd.Index) -> Events:
    """Return the pairs of `events` whose item is not in `item_ids`."""
    return events.apply_mask((get_indices(item_ids, events.items) < 0)[events.pairs.items])


class PredictionSetting(NamedTuple):
    """What a model will be asked to predict. It holds no information about the targets.

    Attributes:
        repeats: Whether the items in a user's history remain candidates.
        horizon: NEXT, CUTOFF or a duration such as 30d. If None, it is derived from the data.
    """

    repeats: bool = False
    horizon: str | None = None


@dataclass(frozen=True, eq=False)
class EvaluationTask:
    """Training pairs and the users to evaluate. Item indices are those of `train`.

    `history`, `exclude` and `targets` have one row per evaluated user.

    Attributes:
        train: The only data that a method trains on.
        users: The row in `train` of each evaluated user, or -1.
        history: The interactions that are known at inference time.
        exclude: The items that must not be recommended.
        targets: The relevant items that occur in `train`.
        relevant_counts: Each user's number of relevant items, those unknown to training included.
        prediction_setting: The repeat flag and the horizon.
        user_ids: The IDs of the evaluated users.
        item_ids: The ID of each item index.
        unknown_targets: The targets whose items are unknown to training, by ID.
        unknown_exclude: The excluded pairs whose items are unknown to training, by ID.
        skipped_user_count: The number of users who are not evaluated because they have no history.
    """

    train: Pairs
    users: np.ndarray
    history: Pairs
    exclude: Pairs
    targets: Pairs
    relevant_counts: np.ndarray
    prediction_setting: PredictionSetting
    user_ids: pd.Index
    item_ids: pd.Index
    unknown_targets: Events
    unknown_exclude: Events
    skipped_user_count: int = 0

    @classmethod
    def from_events(
        cls,
        train: Events,
        targets: Events,
        setting: PredictionSetting = PredictionSetting(),
        history: Events | None = None,
    ) -> Self:
        """Build the task of predicting `targets` from `train`.

        Args:
            train: The training interactions.
            targets: The held-out interactions. Their users are the evaluated users.
            setting: The repeat flag and the horizon.
            history: The known interactions of those users, if they are not in `train`.

        Raises:
            DataError: If all target users are unknown, or all target items are.
        """
        task = cls.build_unvalidated(train, targets, setting, history)
        for role, known_pairs, target_ids, training_ids in (
            ("item", task.targets, targets.items, train.items),
            ("user", task.history, targets.users, train.users),
        ):
            if not len(known_pairs):
                sources = ("the held-out data", target_ids), ("the training data", training_ids)
                raise DataError(format_disjoint_ids_message(role, *sources))
        return task

    @classmethod
    def build_unvalidated(
        cls,
        train: Events,
        targets: Events,
        setting: PredictionSetting,
        history: Events | None = None,
    ) -> Self:
        """Like `from_events`, but all target users or items may be unknown."""
        users = get_indices(train.users, targets.users).astype(np.int64)
        if history is None:
            history_pairs = train.pairs.select_rows(users)
        else:
            history_pairs = (
                history.reindex_items(train.items)
                .select_rows(get_indices(history.users, targets.users))
                .with_weight_scaler_of(train.pairs)
            )
        unknown_exclude = (
            Events(train.users[:0], train.items[:0], Pairs.create_empty((0, 0)))
            if history is None or setting.repeats
            else _select_unknown_items(history, train.items)
        )
        return cls(
            train=train.pairs,
            users=users,
            history=history_pairs,
            exclude=Pairs.create_empty(history_pairs.shape) if setting.repeats else history_pairs,
            targets=targets.reindex_items(train.items),
            relevant_counts=targets.pairs.user_degrees,
            prediction_setting=setting,
            user_ids=targets.users,
            item_ids=train.items,
            unknown_targets=_select_unknown_items(targets, train.items),
            unknown_exclude=unknown_exclude,
        )

    def extend_catalog(self) -> Self:
        """Return the task with the unknown items appended to `item_ids`, `targets` and `exclude`.

        Their indices start at `train.item_count`. `train` and `history` are unchanged, so the
        result can score external recommendations but cannot query a model.
        """
        unknown_parts = self.unknown_targets, self.unknown_exclude
        unknown_ids = concatenate_columns(
            [events.get_id_columns()[1] for events in unknown_parts]
        ).values
        item_ids = self.item_ids.astype(object).append(unknown_ids.astype(object))

        def append_pairs(pairs: Pairs, events: Events) -> Pairs:
            users = get_indices(self.user_ids, events.users)[events.pairs.users]
            items = len(self.item_ids) + get_indices(unknown_ids, events.items)[events.pairs.items]
            return Pairs.from_indices(
                np.append(pairs.users, users[users >= 0]),
                np.append(pairs.items, items[users >= 0]),
                (len(self.users), len(item_ids)),
            )

        return replace(
            self,
            item_ids=item_ids,
            targets=append_pairs(self.targets, self.unknown_targets),
            exclude=append_pairs(self.exclude, self.unknown_exclude),
        )

    def drop_cold_users(self) -> Self:
        """Return the task without the users who have no history."""
        rows = np.flatnonzero(~self.is_cold)
        history = self.history.select_rows(rows)
        return replace(
            self,
            users=self.users[rows],
            history=history,
            exclude=history if self.exclude is self.history else self.exclude.select_rows(rows),
            targets=self.targets.select_rows(rows),
            relevant_counts=self.relevant_counts[rows],
            user_ids=self.user_ids[rows],
            skipped_user_count=len(self.users) - len(rows),
        )

    @property
    def is_cold(self) -> np.ndarray:
        """The mask of the evaluated users who have no history (cold-start users)."""
        return self.history.user_degrees == 0

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of all data that determines a trial's metric values."""
        parts = [self.train.digest.encode(), self.targets.digest.encode()]
        parts += [self.users.tobytes(), self.relevant_counts.tobytes()]
        setting = self.prediction_setting
        has_fold_in_users = ((self.users < 0) & ~self.is_cold).any()
        if setting != PredictionSetting() or has_fold_in_users:  # else `train` determines the rest
            # Stored digests depend on these exact strings.
            horizon_key = "cut" if setting.horizon == CUTOFF else setting.horizon
            setting_key = f"Goal(repeats={setting.repeats}, horizon={horizon_key!r})"
            parts += [setting_key.encode(), self.history.digest.encode()]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def describe_cold_start(self) -> str:
        """Return clauses with the counts of evaluated users, cold-start users and unknown items."""
        cold_users = (
            f"{self.skipped_user_count:,} others have no history and are skipped"
            if self.skipped_user_count
            else f"{self.is_cold.sum():,} of them have no history and by default get the most "
            "popular items"
        )
        unknown_count = int(self.relevant_counts.sum()) - len(self.targets)
        return (
            f"{len(self.users):,} users are evaluated; {cold_users}; {unknown_count:,} held-out "
            "user-item pairs have an item that is not in the training set, which only external "
            "recommendations can contain"
        )
