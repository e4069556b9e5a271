"""Paired tests between methods. Splits share users, so a sample is one user's mean over splits."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy import special

SIGNIFICANCE_LEVEL = 0.05


class Comparison(NamedTuple):
    """The mean difference between two methods, its confidence interval and its p-value."""

    difference: float
    low: float  # the bounds of the 95% confidence interval
    high: float
    p: float


def run_paired_t_test(first: np.ndarray, second: np.ndarray) -> Comparison:
    """Return the two-sided paired t-test of `first - second`, which have one value per user."""
    # Not scipy.stats.ttest_rel: importing scipy.stats would slow every run and default fit.
    differences = first.astype(float) - second
    count, mean = len(differences), float(differences.mean())
    if count < 2:
        return Comparison(mean, -np.inf, np.inf, 1)
    standard_error = float(differences.std(ddof=1) / np.sqrt(count))
    margin = float(special.stdtrit(count - 1, 1 - SIGNIFICANCE_LEVEL / 2)) * standard_error
    if not standard_error:
        return Comparison(mean, mean, mean, 0 if mean else 1)
    p = float(2 * special.stdtr(count - 1, -abs(mean) / standard_error))
    return Comparison(mean, mean - margin, mean + margin, p)


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Return the Holm-adjusted p-values of a family of tests."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def compare_with_best(best: str, per_user: dict[str, np.ndarray]) -> dict[str, Comparison]:
    """Test each other method against `best`, with the Holm correction.

    `best` is selected on the same values, so the family is all pairs of methods. Correcting only
    for the returned pairs would inflate the false positive rate.
    """
    tests = {
        pair: run_paired_t_test(per_user[pair[0]], per_user[pair[1]])
        for pair in combinations([*per_user.keys() - {best}, best], 2)
    }
    corrected = dict(
        zip(tests, apply_holm_correction([test.p for test in tests.values()]), strict=True)
    )
    return {
        name: tests[name, best]._replace(p=corrected[name, best])
        for name in per_user
        if name != best
    }
