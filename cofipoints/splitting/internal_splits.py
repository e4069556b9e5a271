"""Hold-outs that are split from the training data, to train a reranker or to assess a fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.pairs import Pairs
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting
from cofipoints.splitting.horizon import ResolvedHorizon, resolve_horizon
from cofipoints.splitting.masks import count_later_baskets, mask_basket, mask_period
from cofipoints.splitting.time_distribution import TimeDistribution

MAX_QUERIES = 24_000  # held-out users, summed over the hold-outs
_MAX_HOLDOUTS = 8
_MAX_TOTAL_PAIRS = 2e6  # training pairs, summed over the hold-outs, if there are several
_FOLD_COUNT = 10  # without timestamps, a hold-out is one random fold
_MIN_TRAIN_FRACTION = 0.5  # of the events, before any cutoff

type _Masks = Iterator[tuple[np.ndarray, np.ndarray]]  # of the training and the target events


def get_max_holdout_count(train: Pairs) -> int:
    """Return the number of hold-outs that the budget of training pairs allows."""
    return int(np.clip(_MAX_TOTAL_PAIRS // len(train), 1, _MAX_HOLDOUTS))


class InternalSplitter:
    """Splits hold-outs that mirror the prediction setting. None divides a basket.

    Attributes:
        distribution: That of the timestamps, or None without timestamps.
        horizon: The resolved horizon, or None without timestamps.
    """

    def __init__(self, train: Pairs, setting: PredictionSetting, seed: int) -> None:
        self._train, self._setting, self._rng = train, setting, np.random.default_rng(seed)
        self.distribution: TimeDistribution | None = None
        self.horizon: ResolvedHorizon | None = None
        if train.times is not None:
            self.distribution = TimeDistribution(train)
            self.horizon = resolve_horizon(setting.horizon, train, self.distribution)

    def __str__(self) -> str:
        if self.horizon is None:
            return "a random 10%"
        horizon = self.horizon._replace(duration=min(self.horizon.duration, self._max_duration))
        description = f"horizon: {horizon.format_description(self._train.has_sequence_numbers)}"
        is_shortened = horizon != self.horizon and horizon.cutoff_weight > 0
        return f"{description}, the longest that the data allows" if is_shortened else description

    def format_advice(self) -> str:
        """Return how to get more hold-out users, as a suffix for a message."""
        if self.horizon is None:
            return ""
        return "; try a longer horizon or, if no user has two baskets, the reader option time=none"

    @property
    def _max_duration(self) -> int:
        assert self.distribution
        return self.distribution.end - self.distribution.compute_quantile(_MIN_TRAIN_FRACTION)

    def generate_tasks(self) -> Iterator[EvaluationTask]:
        """Yield hold-outs, latest first, until they have enough queries or reach the budget."""
        train = self._train
        events = Events(pd.RangeIndex(train.user_count), pd.RangeIndex(train.item_count), train)
        masks = self._mask_random_folds() if self.horizon is None else self._mask_by_time()
        remaining_queries, remaining_holdouts = MAX_QUERIES, get_max_holdout_count(train)
        for is_train, is_target in masks:
            if task := self._build_task(events, is_train, is_target, remaining_queries):
                yield task
                remaining_queries -= len(task.users)
                remaining_holdouts -= 1
            if remaining_queries < MAX_QUERIES / 3 or not remaining_holdouts:
                return

    def _mask_random_folds(self) -> _Masks:
        train, repeats = self._train, self._setting.repeats
        unit_count = train.counts.sum() if repeats else len(train)
        folds = self._rng.integers(_FOLD_COUNT, size=unit_count, dtype=np.uint8)
        for fold in range(_MAX_HOLDOUTS):
            is_target = folds == fold if repeats else np.repeat(folds == fold, train.counts)
            yield ~is_target, is_target

    def _mask_by_time(self) -> _Masks:
        """Hold out a period after a cutoff, and one basket of some users who are not active then.

        With the weight w, the periods shrink to w times their length and move toward the end of
        the data, and a fraction 1 - w of the other users has a basket held out.
        """
        assert self.horizon and self.distribution
        users, times = self._train.event_users, self._train.event_times
        (duration, weight), end = self.horizon, self.distribution.end
        available = self._max_duration
        duration = max(min(duration, available), 1)
        stride = np.clip((available - duration) / (_MAX_HOLDOUTS - 1), duration / 10, duration)
        is_basket_user = self._rng.random(self._train.user_count) >= weight
        later_counts = count_later_baskets(users, times) if weight < 1 else None
        for index in range(_MAX_HOLDOUTS):
            start = end + 1 - int(weight * (duration + index * stride))
            is_train, is_target = mask_period(times, start, int(weight * duration))
            if later_counts is not None:
                is_inactive = np.bincount(users, ~is_train) == 0
                by_basket = (is_basket_user[: len(is_inactive)] & is_inactive)[users]
                is_earlier, is_basket = mask_basket(later_counts, users, rank=index)
                is_train = np.where(by_basket, is_earlier, is_train)
                is_target = np.where(by_basket, is_basket, is_target)
            yield is_train, is_target

    def _build_task(
        self, events: Events, is_train: np.ndarray, is_target: np.ndarray, max_users: int
    ) -> EvaluationTask | None:
        """Return the task of at most `max_users` training users, with reachable targets only."""
        train, targets = map(events.pairs.apply_event_mask, (is_train, is_target))
        users, items = targets.users, targets.items
        is_reachable = (train.user_degrees[users] > 0) & (train.item_degrees[items] > 0)
        if not self._setting.repeats:
            is_reachable &= ~train.contains_pairs(users, items)
        if not is_reachable.any():
            return None
        sampled_users = self._rng.permutation(np.unique(users[is_reachable]))[:max_users]
        target_events = replace(events, pairs=targets).apply_mask(
            is_reachable & np.isin(users, sampled_users)
        )
        return EvaluationTask.from_events(
            events.apply_event_mask(is_train), target_events, self._setting
        )
