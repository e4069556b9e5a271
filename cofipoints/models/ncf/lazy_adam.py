"""Adam with deferred updates, for embeddings that only some steps read.

The update from the last gradient of a row, and the momentum-only updates of the steps since, are
applied together when the row is next read. The cost of a step is therefore independent of the row
count.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from cofipoints.kernels.float_math import ONE
from cofipoints.kernels.jit import inline_kernel, kernel

VALUE, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(4)  # the rows of an Adam state array

_BETA_1, _BETA_2, _EPSILON = float32(0.9), float32(0.999), float32(1e-8)
_ROOT_GROWTH = float(_BETA_2) ** -0.5  # the growth of 1 / √v in a step with a zero gradient
_BIAS_CORRECTION_STEPS = 20_000  # after which the bias correction is 1 in float32
_MOMENTUM_STEPS = 160  # after which the momentum is negligible in float32


class Adam(NamedTuple):
    """The learning rate of each step, and whether rows outside the batch are updated."""

    rates: np.ndarray
    is_dense: bool


def create_adam(learning_rate: float, is_dense: bool) -> Adam:
    """Return Adam with the bias correction of the moments folded into its learning rates."""
    steps = np.arange(1.0, _BIAS_CORRECTION_STEPS)
    rates = learning_rate * np.sqrt(1 - _BETA_2**steps) / (1 - _BETA_1**steps)
    return Adam(rates.astype(float32), is_dense)


@inline_kernel
def apply_adam_steps(adam: Adam, state: np.ndarray, start_step: int, stop_step: int) -> None:
    """Apply steps [start_step, stop_step). Only the first has a nonzero gradient.

    Step j changes a weight by rate·β₁ʲ·m / (√(β₂ʲ·v) + ε). A single fraction approximates the sum:
    it is exact if either √v or ε is negligible, and within 1e-4 otherwise.
    """
    idle_step_count = stop_step - start_step - 1 if adam.is_dense else 0
    root_sum, epsilon_sum, decay, growth = 0.0, 0.0, 1.0, 1.0
    for step in range(start_step, start_step + 1 + min(idle_step_count, _MOMENTUM_STEPS)):
        decayed_rate = adam.rates[min(step, len(adam.rates) - 1)] * decay
        root_sum, epsilon_sum = root_sum + decayed_rate * growth, epsilon_sum + decayed_rate
        decay, growth = decay * float(_BETA_1), growth * _ROOT_GROWTH
    rate, epsilon = float32(root_sum), float32(_EPSILON * root_sum / epsilon_sum)
    first_decay, second_decay = float32(_BETA_1**idle_step_count), float32(_BETA_2**idle_step_count)
    values, gradients = state[VALUE], state[GRADIENT]
    first_moments, second_moments = state[FIRST_MOMENT], state[SECOND_MOMENT]
    for f in range(len(values)):
        gradient, gradients[f] = gradients[f], 0
        first_moment = _BETA_1 * first_moments[f] + (ONE - _BETA_1) * gradient
        second_moment = _BETA_2 * second_moments[f] + (ONE - _BETA_2) * gradient * gradient
        values[f] -= rate * first_moment / (np.sqrt(second_moment) + epsilon)
        first_moments[f] = first_moment * first_decay
        second_moments[f] = second_moment * second_decay


@inline_kernel
def apply_pending_steps(
    adam: Adam, states: np.ndarray, step_counts: np.ndarray, row: int, step: int
) -> None:
    """Apply the deferred steps before `step` to `states[row]`."""
    if step_counts[row] < step:
        apply_adam_steps(adam, states[row], step_counts[row], step)
        step_counts[row] = step


@kernel
def apply_all_pending_steps(
    adam: Adam, states: np.ndarray, step_counts: np.ndarray, step: int
) -> None:
    """Apply the deferred steps before `step` to every row."""
    for row in range(len(states)):
        apply_pending_steps(adam, states, step_counts, row, step)
