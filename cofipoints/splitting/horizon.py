"""The prediction horizon: what a model with timestamps is trained to predict."""

import re
from datetime import timedelta
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from cofipoints.data.pairs import Pairs
from cofipoints.errors import ConfigError
from cofipoints.splitting.masks import count_later_baskets
from cofipoints.splitting.time_distribution import TimeDistribution

NEXT = "next"  # each user's next basket
CUTOFF = "cutoff"  # the period after the end of the data, with its duration derived from the data

_UNIT_SECONDS = {"d": 86_400, "h": 3600, "min": 60, "s": 1, "w": 604_800}
_DURATION = re.compile(
    r"(\d+(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|min(?:utes?)?|s(?:econds?)?)"
)
_MAX_SECONDS = 36_500 * 86_400
_DEFAULT_EVENT_FRACTION = 0.1  # the default duration spans this fraction of the latest events
_DUE_FRACTION_RANGE = 0.05, 0.25  # over which the default moves from NEXT to CUTOFF


def parse_duration(text: str) -> int:
    """Return a duration such as 30d in nanoseconds. Raises `ValueError` for other text."""
    if match := _DURATION.fullmatch(text.strip().lower()):
        unit = next(unit for unit in _UNIT_SECONDS if match[2].startswith(unit))
        if 1 <= (seconds := float(match[1]) * _UNIT_SECONDS[unit]) <= _MAX_SECONDS:
            return round(seconds) * 10**9
    raise ValueError(
        "should be a duration from 1s to 36500d, such as 30d, with the unit w, d, h, min or s, "
        f"not {text!r:.60}"
    )


def _normalize_duration(value: object) -> str:
    """Return a duration in the largest unit, up to days, that divides it."""
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)
    seconds = parse_duration(text) // 10**9
    unit = next(unit for unit, size in _UNIT_SECONDS.items() if seconds % size == 0)
    return f"{seconds // _UNIT_SECONDS[unit]}{unit}"


def _normalize_horizon(value: object) -> str:
    if (name := str(value).strip().lower()) in (NEXT, CUTOFF):
        return name
    try:
        return _normalize_duration(value)
    except ValueError as error:
        raise ValueError(str(error).replace("be a", f"be {NEXT}, {CUTOFF} or a", 1)) from None


type DurationOption = Annotated[str, BeforeValidator(_normalize_duration)]
type HorizonOption = Annotated[str, BeforeValidator(_normalize_horizon)]


class ResolvedHorizon(NamedTuple):
    """A horizon for one dataset, on the scale from NEXT to a period after the end of the data.

    Attributes:
        duration: The length of the period in nanoseconds.
        cutoff_weight: 1 for that period, 0 for each user's next basket, or a mixture.
    """

    duration: int
    cutoff_weight: float

    def format_description(self, has_sequence_numbers: bool) -> str:
        """Return the horizon in words. One step of a sequence number is one second."""
        seconds = self.duration / 1e9
        unit = next((unit for unit, size in _UNIT_SECONDS.items() if seconds >= size), "s")
        length = (
            f"{seconds:,.0f} steps"
            if has_sequence_numbers
            else f"{seconds / _UNIT_SECONDS[unit]:.4g}{unit}"
        )
        period, next_basket = f"the {length} after the end of the data", "each user's next basket"
        mixture = f"{self.cutoff_weight:.0%} {period}, {1 - self.cutoff_weight:.0%} {next_basket}"
        return {0.0: next_basket, 1.0: period}.get(self.cutoff_weight, mixture)


def resolve_horizon(
    horizon: str | None, train: Pairs, distribution: TimeDistribution
) -> ResolvedHorizon:
    """Resolve NEXT, CUTOFF, a duration or None for pairs with timestamps.

    For None, the weight rises continuously with the fraction of the returning users whose next
    basket is due after the end of the data, at their own mean interval between baskets.
    """
    if horizon not in (None, NEXT, CUTOFF):
        duration = parse_duration(horizon)
        if train.has_sequence_numbers and duration > distribution.end:
            raise ConfigError(
                f"horizon: {horizon} needs dates, but the timestamps are sequence numbers; "
                f"give {NEXT} or {CUTOFF}"
            )
        return ResolvedHorizon(duration, 1.0)
    duration = distribution.end - distribution.compute_quantile(1 - _DEFAULT_EVENT_FRACTION)
    if horizon is not None:
        return ResolvedHorizon(duration, float(horizon == CUTOFF))
    due_fraction = _compute_due_fraction(train, distribution.end)
    return ResolvedHorizon(duration, float(np.interp(due_fraction, _DUE_FRACTION_RANGE, (0, 1))))


def _compute_due_fraction(train: Pairs, end_time: int) -> float:
    users, times = train.event_users, train.event_times
    user_starts = np.flatnonzero(np.diff(users, prepend=-1))
    interval_counts = np.maximum.reduceat(count_later_baskets(users, times), user_starts)
    is_returning = interval_counts > 0
    first, last = (
        extreme.reduceat(times, user_starts)[is_returning].astype(float)
        for extreme in (np.minimum, np.maximum)
    )
    is_due = last + (last - first) / interval_counts[is_returning] > end_time
    return float(is_due.sum() / max(len(is_due), 1))
