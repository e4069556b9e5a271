"""`split.at`: one cutoff time for all users."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cofipoints.errors import ConfigError
from cofipoints.io.columns.timestamps import parse_time
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.horizon import CUTOFF, parse_duration
from cofipoints.splitting.masks import mask_period
from cofipoints.splitting.split import Holdout
from cofipoints.splitting.split_units import (
    SplitUnits,
    compute_holdout_size,
    filter_k_core,
    format_percent,
)

_DEFAULT_VALID_FRACTION = 0.1


def generate_cutoff_holdouts(
    units: SplitUnits, config: SplitConfig, _: np.random.Generator
) -> Iterator[Holdout]:
    """Yield the test hold-out, and then the validation hold-out.

                      at
    ann   · ·  · ¦ V  | T  T       · training
    bob     ·    ¦    |  T         V validation: the latest 10% of the events before the cutoff
    cy           ¦  V | T   T      T test: the events from the cutoff on
          time →

    With `horizon`, both periods have that duration, unless `valid` is given. The k-core filter
    applies to each training set alone, so that no event after a cutoff affects it.
    """
    times, cutoff = units.data.pairs.event_times, parse_time(config.at)
    if not times.min() < cutoff <= times.max():
        first, last = pd.Timestamp(times.min()), pd.Timestamp(times.max())
        raise ConfigError(
            f"split.at: {config.at} must be after the first timestamp of the data, {first}, "
            f"and no later than the last, {last}"
        )
    period = f"in the {config.horizon} period that starts at" if config.horizon else "at or after"
    description = f"all interactions {period} the cutoff time {config.at}"
    if (
        config.horizon
        and (days := (times.max() - cutoff) / 86_400e9) + 1
        < parse_duration(config.horizon) / 86_400e9
    ):
        description += f", of which the data covers {days:.1f} days"
    test = _filter_training(split_at_cutoff(units, cutoff, description, config.horizon), config)
    yield test
    if config.horizon and not config.valid:
        if (cutoff := cutoff - parse_duration(config.horizon)) <= times.min():
            raise ConfigError(
                f"split.horizon: a validation period of {config.horizon} before {config.at} leaves "
                "no training data; shorten it, or give split.valid"
            )
        description = f"all interactions in the {config.horizon} period before the test cutoff"
    else:
        times, fraction = test.train.pairs.event_times, config.valid or _DEFAULT_VALID_FRACTION
        valid_count = max(1, compute_holdout_size(len(times), fraction))
        cutoff = np.partition(times, -valid_count)[-valid_count]
        description = (
            f"the latest {format_percent(fraction)} of the interactions before the test cutoff"
        )
        if config.horizon:
            description += f", limited to their first {config.horizon}"
    yield _filter_training(
        split_at_cutoff(units.with_remainder(test.train), cutoff, description, config.horizon),
        config,
    )


def split_at_cutoff(
    units: SplitUnits, cutoff: int, description: str, horizon: str | None = None
) -> Holdout:
    """Train on the events before `cutoff`, and hold out the later ones, within `horizon` if given.

    If the units are pairs, a pair with an event before `cutoff` is not a target.
    """
    duration = parse_duration(horizon) if horizon else None
    masks = mask_period(units.data.pairs.event_times, cutoff, duration)
    train, targets = map(units.data.apply_event_mask, masks)
    if not units.are_events:
        targets = targets.apply_mask(~targets.mask_shared_pairs(train))
        description += ", excluding user-item pairs that also occur earlier"
    return Holdout(train, targets, description, horizon or CUTOFF, cutoff=int(cutoff))


def _filter_training(holdout: Holdout, config: SplitConfig) -> Holdout:
    return (
        holdout._replace(train=filter_k_core(holdout.train, config))
        if len(holdout.train)
        else holdout
    )
