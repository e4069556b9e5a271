"""`split.by: time`: the latest interactions are held out, overall or for each user."""

from collections.abc import Iterator

import numpy as np

from cofipoints.splitting.config import LAST_BASKET, SplitConfig
from cofipoints.splitting.cutoff_split import split_at_cutoff
from cofipoints.splitting.horizon import NEXT
from cofipoints.splitting.masks import count_later_baskets, mask_basket
from cofipoints.splitting.split import Holdout
from cofipoints.splitting.split_units import SplitUnits, compute_holdout_size, format_percent

_OVERLAP_NOTE = " (so training interactions may be later than other users' test interactions)"


def generate_chronological_holdouts(
    units: SplitUnits, config: SplitConfig, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Yield the test hold-out, and then the validation hold-out.

          test: 0.3           test: leave-one-out or last-basket
    ann   · · V   | T T       · · · V T               · training
    bob    · V    |  T         · V   T                V validation
    cy    ·  · V  |           ·  V T                  T test
          time →              time →

    With `valid`, or with a fraction and repeats, validation is the latest fraction of the rest.
    """
    test = _hold_out_latest(units, config.test_fraction, config, rng, skips_single_unit_users=True)
    yield test._replace(description=test.description + _OVERLAP_NOTE * (test.horizon == NEXT))
    valid_fraction = config.valid or (config.test_fraction if units.are_events else None)
    yield _hold_out_latest(units.with_remainder(test.train), valid_fraction, config, rng)


def _hold_out_latest(
    units: SplitUnits,
    fraction: float | None,
    config: SplitConfig,
    rng: np.random.Generator,
    skips_single_unit_users: bool = False,
) -> Holdout:
    """Hold out the latest `fraction` or, if it is None, each user's last basket or last unit."""
    if fraction:
        return _hold_out_fraction(units, fraction)
    if config.test == LAST_BASKET:
        return _hold_out_last_basket(units)
    return _hold_out_last_unit(units, rng, skips_single_unit_users)


def _hold_out_fraction(units: SplitUnits, fraction: float) -> Holdout:
    """Split at the timestamp for which the held-out count is nearest to `fraction`."""
    times, counts = np.unique(units.times, return_counts=True)
    held_out_counts = np.cumsum(counts[::-1])[::-1]
    errors = np.abs(held_out_counts - compute_holdout_size(len(units), fraction)).astype(float)
    errors[0] = np.inf  # that cutoff leaves nothing to train on
    description = (
        f"the latest {format_percent(fraction)} of the {units.qualifier}{units.noun}s, "
        "with one cutoff time for all users"
    )
    return split_at_cutoff(units, times[np.argmin(errors)], description)


def _hold_out_last_basket(units: SplitUnits) -> Holdout:
    _, is_held_out = mask_basket(count_later_baskets(units.users, units.times), units.users)
    description = (
        f"the last {units.qualifier}basket ({units.noun}s that share a timestamp) "
        "of each user who has at least two baskets"
    )
    return Holdout(
        units.select_earlier(is_held_out, inclusive=False),
        units.apply_mask(is_held_out),
        description,
        NEXT,
    )


def _hold_out_last_unit(
    units: SplitUnits, rng: np.random.Generator, skips_single_unit_users: bool
) -> Holdout:
    ranks = units.compute_time_ranks(rng)
    is_held_out = ranks == units.repeat_per_unit(np.maximum.reduceat(ranks, units.indptr[:-1]))
    description = f"the latest {units.qualifier}{units.noun} of each user"
    if skips_single_unit_users:
        is_held_out &= units.repeat_per_unit(units.degrees > 1)
        description += " who has at least two"
    return Holdout(
        units.select_earlier(is_held_out), units.apply_mask(is_held_out), description, NEXT
    )
