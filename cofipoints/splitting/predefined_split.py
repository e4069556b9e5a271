"""Splits that are given as files, by the user or by a published benchmark."""

from collections.abc import Iterator, Mapping

import numpy as np

from cofipoints.data.events import Events
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.random_split import hold_out_randomly
from cofipoints.splitting.split import Holdout
from cofipoints.splitting.split_units import SplitUnits


def generate_predefined_holdouts(
    parts: Mapping[str, Events], config: SplitConfig, rng: np.random.Generator, repeats: bool
) -> Iterator[Holdout]:
    """Yield the test hold-out, and then the validation hold-out.

    Without the part "valid", validation is sampled from "train": the fraction `config.valid`, or
    one unit per user.
    """
    train, valid = parts["train"], parts.get("valid")
    train_and_valid = train if valid is None else Events.from_parts(train, valid)
    yield Holdout(train_and_valid, parts["test"], "the predefined test file")
    if valid is None:
        holdout = hold_out_randomly(SplitUnits(train, repeats), config.valid, rng)
        yield holdout._replace(description=f"{holdout.description} in the predefined training file")
    else:
        yield Holdout(train, valid, "the predefined validation file")
