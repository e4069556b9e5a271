"""Tests of the deferred Adam updates against an implementation that applies every step."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cofipoints.models.ncf.lazy_adam import GRADIENT, VALUE, apply_all_pending_steps, create_adam

GRADIENT_SCALES = 10.0 ** np.arange(-11, 0)  # from far below ε to far above it


def run_reference_adam(gradients, step_count, is_dense):
    value = first_moment = second_moment = 0
    for step in range(step_count):
        if is_dense or step in gradients:
            gradient = gradients.get(step, 0)
            first_moment, second_moment = (
                0.9 * first_moment + 0.1 * gradient,
                0.999 * second_moment + 0.001 * gradient**2,
            )
            rate = 0.01 * np.sqrt(1 - 0.999 ** (step + 1)) / (1 - 0.9 ** (step + 1))
            value = value - rate * first_moment / (np.sqrt(second_moment) + 1e-8)
    return value


@given(intervals=st.lists(st.integers(1, 400), min_size=2, max_size=8), is_dense=st.booleans())
def test_deferred_updates_match_reference_adam(intervals, is_dense):
    *read_steps, end = np.cumsum(intervals).tolist()
    rng = np.random.default_rng(end)
    gradients = {
        step: GRADIENT_SCALES * rng.uniform(0.2, 1, len(GRADIENT_SCALES)) for step in read_steps
    }
    adam, step_counts = create_adam(0.01, is_dense), np.zeros(1, np.int64)
    states = np.zeros((1, 4, len(GRADIENT_SCALES)), np.float32)
    for step, gradient in gradients.items():
        apply_all_pending_steps(adam, states, step_counts, step)
        states[0, GRADIENT] = gradient
    apply_all_pending_steps(adam, states, step_counts, end)
    np.testing.assert_allclose(
        states[0, VALUE], run_reference_adam(gradients, end, is_dense), rtol=1e-4
    )
