"""Quantiles and the end of a dataset's timestamps, robust to outliers and to very active users."""

import numpy as np

from cofipoints.data.pairs import Pairs

_USER_CAP_QUANTILE = 0.95  # no user weighs more than this quantile of the users' event counts
_MAX_OUTLIER_FRACTION = 0.1


class TimeDistribution:
    """The weighted distribution of event timestamps.

    The latest events are outliers if they are a fraction f ≤ 0.1 of the weight, and follow a gap
    longer than max(0.1, 10·f) times the period before it.

    Attributes:
        start: The 1% quantile, in nanoseconds.
        end: The latest timestamp that is not an outlier.
    """

    def __init__(self, pairs: Pairs) -> None:
        users, order = pairs.event_users, np.argsort(pairs.event_times)
        event_counts = np.bincount(users)
        cap = np.quantile(event_counts[event_counts > 0], _USER_CAP_QUANTILE)
        user_weights = cap / np.maximum(event_counts, cap)
        times, cumulative = pairs.event_times[order], np.cumsum(user_weights[users[order]])
        is_last_of_time = np.append(times[1:] != times[:-1], True)
        self._times, self._cdf = (
            times[is_last_of_time],
            cumulative[is_last_of_time] / cumulative[-1],
        )
        self.start = self.compute_quantile(0.01)

        offsets, tail_fractions = self._times.astype(float) - self.start, 1 - self._cdf[:-1]
        is_long_gap = np.diff(offsets) > np.maximum(0.1, 10 * tail_fractions) * offsets[:-1]
        is_end = np.append(is_long_gap & (tail_fractions <= _MAX_OUTLIER_FRACTION), True)
        last = int(np.argmax(is_end))
        self.end = int(self._times[last])
        self._cdf = self._cdf[: last + 1] / self._cdf[last]

    def compute_quantile(self, fraction: float) -> int:
        """Return the earliest timestamp that at least `fraction` of the weight does not exceed."""
        return int(self._times[np.searchsorted(self._cdf, fraction)])
