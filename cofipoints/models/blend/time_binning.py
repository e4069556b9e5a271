"""The time unit of the blend's features, and the time for which it predicts."""

from typing import NamedTuple

import numpy as np

from cofipoints.data.pairs import Pairs

BIN_COUNT = 48  # the number of time bins that the training period spans


class TimeBinning(NamedTuple):
    """How timestamps become ages.

    Attributes:
        bin_width: The unit of all ages, in nanoseconds.
        cutoff_weight: The prediction time, from the user's last event (0) to the data's end (1).
    """

    bin_width: float
    cutoff_weight: float


def get_times(pairs: Pairs) -> np.ndarray:
    """Return the latest timestamp of each pair, or zeros if there are no timestamps."""
    return np.zeros(len(pairs), np.int64) if pairs.times is None else pairs.times
