"""The evaluation tasks of an experiment's validation phase and test phase."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cofipoints.errors import CofiError, DataError
from cofipoints.experiment.config.schema import Config
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.splitting.split import Holdout, Split


def build_evaluation_task(holdout: Holdout, config: Config) -> EvaluationTask:
    """Return the task for `config.repeats` and `config.cold_users`, or raise `DataError`."""
    try:
        return holdout.build_task(
            repeats=config.repeats, skips_cold_users=config.cold_users == "skip"
        )
    except CofiError as error:
        raise DataError(f"holding out {holdout.description}: {error}") from None


class SplitSeed(NamedTuple):
    """Identifies one repetition of a training run."""

    split_index: int
    seed: int


@dataclass(frozen=True)
class Phase:
    """The validation phase or the test phase.

    Attributes:
        label: The description in the progress bar.
        tasks: One task for each split; empty if no method needs validation.
        seeds: The training seeds, each of which is used on every task.
        metrics: The names of the metrics to compute.
        per_user_metric: The metric whose per-user values are kept.
        allows_early_stopping: Whether training may evaluate on the held-out items to stop early.
    """

    label: str
    tasks: list[EvaluationTask]
    seeds: list[int]
    metrics: tuple[str, ...]
    per_user_metric: str | None = None
    allows_early_stopping: bool = False

    @property
    def split_seeds(self) -> list[SplitSeed]:
        """Every combination of a split and a seed, in split-major order."""
        return [SplitSeed(index, seed) for index in range(len(self.tasks)) for seed in self.seeds]

    def average_per_user(self, values: Sequence[np.ndarray | None]) -> np.ndarray:
        """Return each user's mean over the repetitions in which the user is evaluated.

        `values` has one array for each of `split_seeds`, aligned with its task's `user_ids`.
        """
        columns = [
            pd.Series(column, self.tasks[split_index].user_ids)
            for column, (split_index, _) in zip(values, self.split_seeds, strict=True)
        ]
        return pd.concat(columns, axis=1).mean(axis=1).to_numpy()


@dataclass(frozen=True)
class Phases:
    """The data that a run keeps in memory after splitting.

    Attributes:
        validation: Selects the hyperparameters, with the first seed only.
        test: Computes the reported metric values.
        split_digests: For each split, the digest of each part that the final fit and test use.
        test_description: A noun phrase that describes the test set.
        validation_description: The same for the validation set, if there is one.
    """

    validation: Phase
    test: Phase
    split_digests: list[dict[str, str]]
    test_description: str
    validation_description: str | None

    @classmethod
    def from_splits(cls, splits: Iterable[Split], config: Config) -> Self:
        """Build the tasks of both phases. `splits` must not be empty."""
        validation_tasks, test_tasks, split_digests = [], [], []
        for split in splits:
            test_tasks.append(build_evaluation_task(split.test, config))
            if split.valid:
                validation_tasks.append(build_evaluation_task(split.valid, config))
            is_refitted = not split.valid or split.valid.train is not split.test.train
            parts = (Split(split.test, None) if is_refitted else split).get_parts()
            split_digests.append({name: part.digest for name, part in parts.items()})
        return cls(
            Phase(
                "Searching",
                validation_tasks,
                config.seed[:1],
                (config.selection_metric,),
                allows_early_stopping=True,
            ),
            Phase(
                "Training and evaluating",
                test_tasks,
                config.seed,
                tuple(config.metric_names),
                per_user_metric=f"ndcg@{config.k[0]}",
            ),
            split_digests,
            split.test.description,
            split.valid.description if split.valid else None,
        )
