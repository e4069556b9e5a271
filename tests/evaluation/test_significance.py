"""The paired t-test and the Holm correction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cofipoints.evaluation import significance


@given(st.integers(2, 300), st.integers(0, 99))
def test_run_paired_t_test_matches_scipy(count, seed):
    first, second = np.random.default_rng(seed).random((2, count))
    expected = stats.ttest_rel(first, second)
    actual = significance.run_paired_t_test(first, second)
    assert actual[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_apply_holm_correction_matches_hand_computed_values():
    assert significance.apply_holm_correction([0.04, 0.01, 0.03, 0.005, 0.6]) == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.6]
    )


def test_run_paired_t_test_gives_p_of_one_for_identical_values():
    assert significance.run_paired_t_test(np.ones(5), np.ones(5)) == (0, 0, 0, 1)


@pytest.mark.parametrize(("method_count", "low", "high"), [(2, 0.04, 0.06), (5, 0.025, 0.055)])
def test_compare_with_best_has_false_positive_rate_near_five_percent(method_count, low, high):
    """Each user and method has an effect that all splits share, so splits are not independent."""
    rng, false_positives = np.random.default_rng(0), []
    for _ in range(4000):
        user_means = rng.beta(2, 4, 200) + rng.normal(0, 0.1, (method_count, 1, 200))
        split_values = np.clip(user_means + rng.normal(0, 0.1, (method_count, 3, 200)), 0, 1)
        per_user = dict(enumerate(split_values.mean(axis=1)))
        best = max(per_user, key=lambda name: per_user[name].mean())
        false_positives.append(
            min(test.p for test in significance.compare_with_best(best, per_user).values()) < 0.05
        )
    assert low < np.mean(false_positives) < high
