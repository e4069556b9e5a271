"""The input of a top-k metric."""

from typing import NamedTuple

import numpy as np

from cofipoints.splitting.evaluation_task import EvaluationTask


class MetricInput(NamedTuple):
    """The top-k recommendations for the users of a task.

    Attributes:
        task: The users and their ground truth.
        items: Item indices, (users, k), padded with -1. In external recommendations, an index of
            at least `task.train.item_count` is an item unknown to training.
        hits: Boolean, (users, k): whether the item is one of the user's targets.
    """

    task: EvaluationTask
    items: np.ndarray
    hits: np.ndarray

    @property
    def k(self) -> int:
        """The cutoff."""
        return self.items.shape[1]

    @property
    def ranks(self) -> np.ndarray:
        """The ranks from 1 to k."""
        return np.arange(1, self.k + 1)
