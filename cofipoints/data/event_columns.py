"""Per-event timestamps and weights, grouped by user-item pair."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cofipoints.data.csr_utils import (
    compute_indptr,
    concatenate_ranges,
    filter_indptr,
    make_read_only,
)

_MAX_WEIGHT_RATIO = 1000  # raw weights are clipped to this multiple of the median


class WeightScaler(NamedTuple):
    """Scales a raw weight w to ln(1 + w / median) / mean, which limits the effect of outliers."""

    median: float
    mean: float  # of ln(1 + w / median) over the training pairs

    @classmethod
    def from_raw_weights(cls, raw_weights: np.ndarray) -> WeightScaler:
        """Return the scaler that maps `raw_weights` to a mean of 1."""
        median = float(np.median(raw_weights))
        return cls(median, float(cls(median, 1).scale_weights(raw_weights).mean()))

    def scale_weights(self, raw_weights: np.ndarray) -> np.ndarray:
        """Return the scaled weights."""
        return np.log1p(np.minimum(raw_weights / self.median, _MAX_WEIGHT_RATIO)) / self.mean


@dataclass(frozen=True, eq=False)
class EventColumns:
    """Event columns, grouped by pair. The events of one pair are in no particular order.

    Attributes:
        indptr: uint32, (pairs + 1,). Pair p has the events `indptr[p]:indptr[p + 1]`, at least one.
        times: int64 nanoseconds, (events,), or None.
        weights: Positive float32 raw weights, (events,), or None.
    """

    indptr: np.ndarray
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, dtype in {"indptr": np.uint32, "times": np.int64, "weights": np.float32}.items():
            if (array := getattr(self, name)) is not None:
                object.__setattr__(self, name, make_read_only(array, dtype))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray | None, ...]]:
        return type(self), (self.indptr, self.times, self.weights)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the present columns by their keys in model files and digests."""
        columns = {"starts": self.indptr, "times": self.times, "weights": self.weights}
        return {key: column for key, column in columns.items() if column is not None}

    def __len__(self) -> int:
        return int(self.indptr[-1])

    @property
    def counts(self) -> np.ndarray:
        """The number of events of each pair."""
        return np.diff(self.indptr)

    @property
    def raw_weights(self) -> np.ndarray:
        """The float64 sum of each pair's event weights. The events must have weights."""
        assert self.weights is not None
        return np.add.reduceat(self.weights, self.indptr[:-1], dtype=float)

    def select_pairs(self, pair_indices: np.ndarray) -> Self:
        """Return the events of the pairs at `pair_indices`, in that order."""
        counts = self.indptr[pair_indices + 1] - self.indptr[pair_indices]
        return self._select_events(
            compute_indptr(counts), concatenate_ranges(self.indptr[pair_indices], counts)
        )

    def apply_mask(self, mask: np.ndarray) -> tuple[np.ndarray, Self]:
        """Return the mask of the pairs that still have an event, and the selected events."""
        counts = np.diff(filter_indptr(self.indptr, mask))
        return counts > 0, self._select_events(compute_indptr(counts[counts > 0]), mask)

    def _select_events(self, indptr: np.ndarray, selection: np.ndarray) -> Self:
        columns = (
            None if column is None else column[selection] for column in (self.times, self.weights)
        )
        return type(self)(indptr, *columns)
