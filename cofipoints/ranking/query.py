"""The users, histories and item filters of a ranking request."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cofipoints.data.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Query:
    """A ranking request with one row for each user. Evaluation and serving both use it.

    Attributes:
        users: The training index of each user, or -1 for a fold-in or cold-start user.
        history: Each user's items, with timestamps and weights if the data has them.
        exclude: The items that must not be recommended to each user.
        allowed: A boolean mask of the items that may be recommended, or None for all.
        original_users: The training index of each user, or -1, which fold-in leaves unchanged, so
            that no user is their own neighbor. None if no fold-in user is a training user.
    """

    users: np.ndarray
    history: Pairs
    exclude: Pairs
    allowed: np.ndarray | None = None
    original_users: np.ndarray | None = None

    @classmethod
    def from_training(cls, train: Pairs) -> Self:
        """Return the query for all training users, with their training items excluded."""
        return cls(np.arange(train.user_count), train, train)

    @classmethod
    def from_items(cls, items: np.ndarray, item_count: int, allowed: np.ndarray | None) -> Self:
        """Return the query for `Ranker.make_item_ranker`, in which no item matches itself."""
        identity = Pairs.from_sorted(np.ones(len(items), int), items, item_count)
        return cls(items, identity, identity, allowed)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def item_count(self) -> int:
        """The catalog size."""
        return self.history.item_count

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the sub-query of `rows`, which must be strictly ascending."""
        if len(rows) == len(self):
            return self
        history = self.history.select_rows(rows)
        exclude = history if self.exclude is self.history else self.exclude.select_rows(rows)
        original_users = None if self.original_users is None else self.original_users[rows]
        return replace(
            self,
            users=self.users[rows],
            history=history,
            exclude=exclude,
            original_users=original_users,
        )

    def iterate_blocks(self, block_size: int) -> Iterator[tuple[np.ndarray, Self]]:
        """Yield the row indices and the sub-query of each block of `block_size` rows."""
        for start in range(0, len(self), block_size):
            rows = np.arange(start, min(start + block_size, len(self)))
            yield rows, self.select_rows(rows)
