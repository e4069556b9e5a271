"""Selects the split strategy of a `SplitConfig`, and generates the repetitions of the split."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cofipoints.data.events import Events
from cofipoints.errors import DataError
from cofipoints.progress import SILENT, Watcher
from cofipoints.splitting.chronological_split import generate_chronological_holdouts
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.cutoff_split import generate_cutoff_holdouts
from cofipoints.splitting.predefined_split import generate_predefined_holdouts
from cofipoints.splitting.random_split import generate_random_holdouts, hold_out_randomly
from cofipoints.splitting.split import Holdout, Split
from cofipoints.splitting.split_units import SplitUnits, filter_k_core
from cofipoints.splitting.user_split import generate_user_holdouts

type _Strategy = Callable[[SplitUnits, SplitConfig, np.random.Generator], Iterator[Holdout]]

# The first strategy whose predicate is true applies.
_STRATEGIES: dict[_Strategy, Callable[[SplitConfig], bool]] = {
    generate_cutoff_holdouts: lambda config: config.at is not None,
    generate_user_holdouts: lambda config: config.users is not None,
    generate_chronological_holdouts: lambda config: config.by == "time",
    generate_random_holdouts: lambda config: True,
}


@dataclass(frozen=True)
class Splitter:
    """Generates splits. Its methods raise `DataError` if a part would be empty.

    Attributes:
        plan: The config key `split`.
        repeats: Whether items in a user's history may be targets.
        refit: Whether the final model trains on the training and the validation set.
        needs_validation: Whether hyperparameter selection needs a validation set.
    """

    plan: SplitConfig
    repeats: bool = False
    refit: bool = False
    needs_validation: bool = True

    def generate_splits(self, data: Events, watcher: Watcher = SILENT) -> Iterator[Split]:
        """Yield `plan.copies` splits of `data`, or one if the split is deterministic."""
        config, columns = self.plan, data.pairs.event_columns
        strategy = next(strategy for strategy, applies in _STRATEGIES.items() if applies(config))
        if config.is_timed and (columns is None or columns.times is None):
            raise DataError("split: the data has no timestamps, which by: time and at require")
        data = data.drop_unused_columns(times=config.is_timed, repeats=self.repeats)
        core = filter_k_core(data, config) if config.at is None else data
        if len(core) < len(data):
            watcher.note(
                f"min_user_pairs and min_item_pairs keep {len(core):,} user-item pairs of "
                f"{len(core.users):,} users and {len(core.items):,} items"
            )
        for split_index in range(1 if config.is_deterministic else config.copies):
            holdouts = strategy(
                SplitUnits(core, self.repeats), config, self._create_rng(split_index)
            )
            if returns := data.returns:
                holdouts = (holdout.subtract_known_returns(returns) for holdout in holdouts)
            yield self._build_split(holdouts)

    def split_predefined(self, parts: Mapping[str, Events], split_index: int) -> Split:
        """Return the split of the parts train, test and optionally valid. Timestamps are kept."""
        parts = {
            name: part.drop_unused_columns(times=True, repeats=self.repeats)
            for name, part in parts.items()
        }
        rng = self._create_rng(split_index)
        return self._build_split(generate_predefined_holdouts(parts, self.plan, rng, self.repeats))

    def split_validation(self, train: Events) -> Holdout:
        """Return the validation hold-out that `split_predefined` samples at `split_index` 0."""
        train = train.drop_unused_columns(times=True, repeats=self.repeats)
        units, rng = SplitUnits(train, self.repeats), self._create_rng(0)
        return _require_nonempty(hold_out_randomly(units, self.plan.valid, rng), "validation")

    def _create_rng(self, split_index: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, split_index])

    def _build_split(self, holdouts: Iterator[Holdout]) -> Split:
        test = _require_nonempty(next(holdouts), "test")
        if self.refit and not self.needs_validation:
            return Split(test, None)
        valid = _require_nonempty(next(holdouts), "validation")
        return Split(test if self.refit else test._replace(train=valid.train), valid)


def _require_nonempty(holdout: Holdout, part_name: str) -> Holdout:
    if not len(holdout.train) or not len(holdout.targets):
        raise DataError(
            f"split: too few interactions: holding out {holdout.description} leaves "
            f"{len(holdout.train):,} training pairs and {len(holdout.targets):,} {part_name} "
            "pairs; both counts must be at least 1"
        )
    return holdout
