"""Each item's recent popularity at the prediction time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import Arrays, Batch, BlendComponent, Features, FitContext
from cofipoints.models.blend.hyperparameters import ResolvedBlendConfig
from cofipoints.models.blend.time_binning import BIN_COUNT, TimeBinning, get_times
from cofipoints.splitting.time_distribution import TimeDistribution

_HALF_LIVES = 1, 5  # in time bins
_RETRIEVAL_WEIGHT = float32(0.3)
_STORAGE_KEYS = "trends", "period", "end", "cutoff_weight"


@dataclass(eq=False)
class TrendComponent(BlendComponent):
    """Time-decayed item counts. It also converts timestamps to ages for other components.

    Attributes:
        trends: At [half-life, bins before `end_time`, item], the log of the item's decayed count
            until then, relative to the mean. With `cutoff_weight` 1 there is one bin.
        bin_width: The unit of ages in nanoseconds, as a 0-d array.
        end_time: The end of the training data in nanoseconds, as a 0-d array.
        cutoff_weight: That of `TimeBinning`, as a 0-d array.
    """

    feature_keys = "quick trend", "slow trend", "idle time"

    trends: np.ndarray
    bin_width: np.ndarray
    end_time: np.ndarray
    cutoff_weight: np.ndarray

    @classmethod
    def fit(cls, context: FitContext, report_progress: ProgressCallback) -> Self | None:
        if (binning := context.time_binning) is None:
            return None
        end_time = TimeDistribution(context.train).end
        trends = _compute_trends(context.train, binning, end_time)
        return cls(
            trends, np.array(binning.bin_width), np.array(end_time), np.array(binning.cutoff_weight)
        )

    def compute_ages(self, times: np.ndarray) -> np.ndarray:
        """Return the number of bins from each timestamp to `end_time`; negative if later."""
        return (self.end_time - times.astype(float)) / self.bin_width

    def compute_prediction_ages(self, history: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Return for each user the age of the prediction time, and that of the last event."""
        last_times = np.maximum.reduceat(get_times(history), history.user_items.indptr[:-1])
        last_ages = self.compute_ages(last_times)
        return np.minimum(last_ages, (1 - self.cutoff_weight) * last_ages), last_ages

    def _get_bins(self, ages: np.ndarray) -> np.ndarray:
        return np.clip(ages, 0, self.trends.shape[1] - 1).astype(int)

    def adjust_retrieval_scores(self, batch: Batch, scores: np.ndarray) -> None:
        prediction_ages, _ = self.compute_prediction_ages(batch.history)
        scores += _RETRIEVAL_WEIGHT * self.trends[0, self._get_bins(prediction_ages)]

    def compute_features(self, batch: Batch, candidates: np.ndarray) -> Features:
        prediction_ages, last_ages = self.compute_prediction_ages(batch.history)
        fast, slow = self.trends[:, self._get_bins(prediction_ages)[:, None], candidates]
        idle_time = np.log1p(last_ages - prediction_ages)[:, None]
        return {"quick trend": fast, "slow trend": slow, "idle time": idle_time}

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = self.trends, self.bin_width, self.end_time, self.cutoff_weight
        return add_prefix("timeline", dict(zip(_STORAGE_KEYS, arrays, strict=True)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        stored = select_prefix("timeline", arrays)
        return cls(*(stored[key] for key in _STORAGE_KEYS)) if stored else None

    def validate_shapes(self, shape: tuple[int, int], config: ResolvedBlendConfig) -> bool:
        shapes = [(len(_HALF_LIVES), bin_count, shape[1]) for bin_count in (1, BIN_COUNT + 1)]
        are_scalars = self.bin_width.shape == self.end_time.shape == self.cutoff_weight.shape == ()
        return are_scalars and bool(self.bin_width > 0) and self.trends.shape in shapes


def _compute_trends(train: Pairs, binning: TimeBinning, end_time: int) -> np.ndarray:
    ages = (end_time - train.event_times.astype(float)) // binning.bin_width
    pair_indices = np.repeat(np.arange(len(train)), train.counts)
    # A pair counts once in each bin, so that one user's repeats do not make a trend.
    pair_bins = pair_indices * (BIN_COUNT + 1) + np.minimum(ages, BIN_COUNT).astype(int)
    pair_indices, bins = np.divmod(np.unique(pair_bins[ages >= 0]), BIN_COUNT + 1)
    cells = bins * train.item_count + train.items[pair_indices]
    counts = np.bincount(cells, minlength=(BIN_COUNT + 1) * train.item_count)
    lags = (
        np.arange(BIN_COUNT + 1)
        - np.arange(1 if binning.cutoff_weight == 1 else BIN_COUNT + 1)[:, None]
    )
    decays = [
        np.where(lags >= 0, 0.5 ** (np.abs(lags) / half_life), 0) for half_life in _HALF_LIVES
    ]
    decayed = np.array(decays, float32) @ counts.reshape(BIN_COUNT + 1, -1).astype(float32)
    return np.log((decayed + 0.3) / (decayed.mean(axis=2, keepdims=True) + 0.3))
