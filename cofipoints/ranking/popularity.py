"""Item popularity, which is also the score for cold-start users."""

import numpy as np

from cofipoints.data.pairs import Pairs

DEFAULT_HALF_LIFE = 0.05


def compute_popularity(train: Pairs, half_life: float = DEFAULT_HALF_LIFE) -> np.ndarray:
    """Return each item's number of users, decayed by age if there are timestamps.

    A pair counts 2^(-age / half_life). Its age is the fraction of all pairs that are later, so
    neither the time unit nor an outlier matters.
    """
    if train.times is None:
        return train.item_degrees
    order = np.argsort(train.times)
    times = train.times[order]
    ages = 1 - np.searchsorted(times, times, side="right") / len(train)
    return np.bincount(train.items[order], np.exp2(-ages / half_life), train.item_count)
