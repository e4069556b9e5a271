"""Random and leave-one-out splits. With the default config, this is the paper's protocol."""

from collections.abc import Iterator

import numpy as np

from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.split import Holdout
from cofipoints.splitting.split_units import SplitUnits, compute_holdout_size, format_percent


def generate_random_holdouts(
    units: SplitUnits, config: SplitConfig, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Yield the test hold-out, and then the validation hold-out.

    ann   · T · V T ·       · training
    bob   T V · T           V validation: one unit per user, or a fraction
    cy    · · T T V T       T test: a fraction, or one unit per user with at least two
    """
    test = hold_out_randomly(units, config.test_fraction, rng, skips_single_unit_users=True)
    yield test
    yield hold_out_randomly(units.with_remainder(test.train), config.valid, rng)


def hold_out_randomly(
    units: SplitUnits,
    fraction: float | None,
    rng: np.random.Generator,
    skips_single_unit_users: bool = False,
) -> Holdout:
    """Hold out a random `fraction` of the units or, if it is None, one unit per user."""
    is_held_out, noun = np.zeros(len(units), bool), units.qualifier + units.noun
    if fraction is None:
        is_held_out[units.indptr[:-1] + rng.integers(units.degrees)] = True
        description = f"one randomly sampled {noun} of each user"
        if skips_single_unit_users:
            is_held_out &= units.repeat_per_unit(units.degrees > 1)
            description += " who has at least two"
    else:
        is_held_out[len(units) - compute_holdout_size(len(units), fraction) :] = True
        is_held_out = rng.permutation(is_held_out)
        description = f"a random {format_percent(fraction)} of the {noun}s"
    return Holdout(units.apply_mask(~is_held_out), units.apply_mask(is_held_out), description)
