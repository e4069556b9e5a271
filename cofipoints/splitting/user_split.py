"""`split.users`: held-out users (strong generalization), whom a model knows only by a history."""

from collections.abc import Iterator

import numpy as np

from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.split import Holdout
from cofipoints.splitting.split_units import SplitUnits, compute_holdout_size, format_percent


def generate_user_holdouts(
    units: SplitUnits, config: SplitConfig, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Yield the test hold-out, and then the validation hold-out.

    ann   · · · · ·       · training
    bob   · · ·           h history: an input at inference time, never trained on
    cy    h V h V         V validation, of other held-out users
    dee   T h h T         T test: a fraction of each held-out user's units, random or latest
    """
    assert config.users is not None
    test = _hold_out_users(units, config.users, config, rng)
    yield test
    yield _hold_out_users(
        units.with_remainder(test.train), config.valid or config.users, config, rng
    )


def _hold_out_users(
    units: SplitUnits, user_fraction: float, config: SplitConfig, rng: np.random.Generator
) -> Holdout:
    user_count, fraction = len(units.degrees), config.test_fraction
    eligible = np.flatnonzero(units.degrees > 1)  # one unit for the history, and one target
    held_out_users = rng.permutation(eligible)[: compute_holdout_size(user_count, user_fraction)]
    is_held_out = units.repeat_per_unit(np.isin(np.arange(user_count), held_out_users))
    held_out = SplitUnits(units.apply_mask(is_held_out), units.are_events)
    if config.is_timed:
        is_target = _mask_last_units(held_out, held_out.compute_time_ranks(rng), fraction)
        order, history = "the latest", held_out.select_earlier(is_target)
    else:
        is_target = _mask_last_units(held_out, rng.permutation(len(held_out)), fraction)
        order, history = "a random", held_out.apply_mask(~is_target)
    targets = f"{format_percent(fraction)} of the {units.noun}s" if fraction else units.noun
    description = (
        f"{order} {targets} of each held-out user (a random {format_percent(user_fraction)} of the "
        f"{units.qualifier}users, who are excluded from training and whose other {units.noun}s "
        "are the model's input at inference time)"
    )
    train, horizon = units.apply_mask(~is_held_out), config.prediction_horizon
    return Holdout(train, held_out.apply_mask(is_target), description, horizon, history)


def _mask_last_units(units: SplitUnits, ranks: np.ndarray, fraction: float | None) -> np.ndarray:
    """Return the mask of each user's last `fraction` by rank: at least one unit, and never all."""
    order = np.lexsort((ranks, units.users))
    reverse_ranks = np.empty(len(units), int)
    reverse_ranks[order] = units.repeat_per_unit(units.indptr[1:]) - np.arange(len(units))
    counts = np.clip(np.round(units.degrees * (fraction or 0), 6), 1, units.degrees - 1)
    return reverse_ranks <= units.repeat_per_unit(counts)
