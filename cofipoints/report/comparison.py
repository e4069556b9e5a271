"""Summary statistics of a run, and the comparison of one method with its baselines."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cofipoints.evaluation.metrics import LOWER_IS_BETTER
from cofipoints.evaluation.significance import Comparison, compare_with_best
from cofipoints.experiment.config.method_config import EXTERNAL_METHOD
from cofipoints.experiment.results.storage import MethodResult, Results, RunRecord
from cofipoints.models.registry import BUILT_IN_METHODS

_NON_CUSTOM_METHODS = (*BUILT_IN_METHODS, EXTERNAL_METHOD)


def get_main_metric(run: RunRecord) -> str:
    """Return the per-user metric if the run reports it, and otherwise the run's first metric."""
    return run.per_user_metric if run.per_user_metric in run.metrics else run.metrics[0]


def get_metric_sign(metric: str) -> int:
    """Return 1 if higher values of `metric` are better, and -1 if lower values are."""
    return -1 if metric.partition("@")[0] in LOWER_IS_BETTER else 1


def get_per_user_values(results: Results) -> dict[str, np.ndarray]:
    """Return the values of the per-user metric, of shape `(user_count,)`, by row name."""
    return {name: results.per_user[name] for name in results.run.rows}


def count_repetitions(run: RunRecord) -> int:
    """Return the number of (split, seed) combinations that each mean covers."""
    return max(len(row.figures[run.metrics[0]]) for row in run.rows.values())


def compute_mean(values: list[float]) -> float:
    """Return the mean, or NaN if `values` is empty."""
    return float(np.mean(values)) if values else math.nan


def compute_std(values: list[float]) -> float:
    """Return the sample standard deviation, or NaN for fewer than two values."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan


def compute_total_seconds(row: MethodResult) -> float:
    """Return the mean training time plus the mean ranking time, or NaN if none is stored."""
    return compute_mean(row.train_seconds) + compute_mean(row.rank_seconds)


def find_best_row(run: RunRecord, names: Iterable[str], metric: str) -> str:
    """Return the name with the best mean of `metric`. Ties go to the first, and NaN ranks last."""
    sign = get_metric_sign(metric)
    signed_means = {name: sign * compute_mean(run.rows[name].figures[metric]) for name in names}
    return max(signed_means, key=lambda name: np.nan_to_num(signed_means[name], nan=-np.inf))


@dataclass(frozen=True)
class BaselineComparison:
    """The comparison of a target row with baseline rows.

    If the run has a custom method and other methods, `is_custom` is true, the target is the first
    variant of the last custom method, and the baselines are the rows of all other methods.
    Otherwise the target is the best row by the main metric, and every other row is a baseline.
    """

    results: Results
    target: str
    baselines: list[str]
    is_custom: bool

    @classmethod
    def from_results(cls, results: Results) -> Self | None:
        """Return the comparison of a run, or None if it is a study or has fewer than two rows."""
        run, rows = results.run, results.run.rows
        if run.study or len(rows) < 2:
            return None
        custom = [row.method for row in rows.values() if row.method not in _NON_CUSTOM_METHODS]
        variants = [name for name, row in rows.items() if row.method in custom[-1:]]
        if 0 < len(variants) < len(rows):
            baselines = [name for name in rows if name not in variants]
            return cls(results, variants[0], baselines, is_custom=True)
        best = find_best_row(run, rows, get_main_metric(run))
        return cls(results, best, [name for name in rows if name != best], is_custom=False)

    def find_best_baseline(self, metric: str) -> str:
        """Return the name of the baseline with the best mean of `metric`."""
        return find_best_row(self.results.run, self.baselines, metric)

    def compute_improvement(self, metric: str) -> float:
        """Return the relative improvement over the best baseline, or NaN if its mean is 0."""
        rows, sign = self.results.run.rows, get_metric_sign(metric)
        target_mean = compute_mean(rows[self.target].figures[metric])
        best_mean = compute_mean(rows[self.find_best_baseline(metric)].figures[metric])
        return (sign * target_mean - sign * best_mean) / best_mean if best_mean else math.nan

    def run_paired_test(self, metric: str) -> Comparison | None:
        """Test the target minus the best baseline. Returns None unless `metric` is per-user."""
        if metric != self.results.run.per_user_metric:
            return None
        per_user_values = get_per_user_values(self.results)
        return compare_with_best(self.find_best_baseline(metric), per_user_values)[self.target]
