"""The second stage: the retrieval score, plus a linear term and one layer of ReLU units.

It is trained with a listwise softmax loss. The L2 penalty is inversely proportional to the number
of training queries, so with few queries the score stays near the retrieval score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.component import Arrays, Features

EPOCH_COUNT = 10
_HIDDEN_UNIT_COUNT = 64
_PENALTY = 5  # divided by the number of queries
_BATCH_SIZE, _MIN_STEPS, _LEARNING_RATE = 64, 100, 0.02


def stack_features(features: Features, keys: Sequence[str]) -> np.ndarray:
    """Return float32 inputs of shape (users, len(keys) + 1, candidates). The last input is 1."""
    user_count, candidate_count = features[keys[0]].shape
    inputs = np.ones((user_count, len(keys) + 1, candidate_count), float32)
    for index, key in enumerate(keys):
        inputs[:, index] = features[key]
    return inputs


class RerankerDataset(NamedTuple):
    """Training queries: one user of one hold-out each.

    Attributes:
        inputs: For each query, a slice of `stack_features` with the retrieval score first.
        labels: Whether each candidate is a target, of shape (queries, candidates).
        is_candidate: False for padding, of the same shape.
        is_multi_label: Selects the loss; see `MlpReranker.compute_gradients`.
    """

    inputs: Sequence[np.ndarray]
    labels: np.ndarray
    is_candidate: np.ndarray
    is_multi_label: bool = False

    def get_batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the three arrays of the queries `rows`, each as one array."""
        inputs = np.array([self.inputs[row] for row in rows])
        return inputs, self.labels[rows], self.is_candidate[rows]


@dataclass(eq=False)
class MlpReranker:
    """score = linear·x + output·max(hidden·x, 0), for a candidate's inputs x."""

    linear: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    @classmethod
    def create_identity(cls, input_count: int) -> Self:
        """Return the reranker whose score is its first input."""
        hidden = np.zeros((0, input_count), float32)
        return cls(np.eye(input_count, dtype=float32)[0], hidden, np.zeros(0, float32))

    @classmethod
    def average_ensemble(cls, members: Sequence[Self]) -> Self:
        """Return one reranker whose score is the mean of the members' scores."""
        return cls(
            np.mean([member.linear for member in members], axis=0),
            np.concatenate([member.hidden for member in members]),
            np.concatenate([member.output for member in members]) / len(members),
        )

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.linear @ inputs + self.output @ np.maximum(self.hidden @ inputs, 0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights by their storage keys."""
        return {"linear": self.linear, "hidden": self.hidden, "output": self.output}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Rebuild a reranker from `to_arrays`."""
        return cls(arrays["linear"], arrays["hidden"], arrays["output"])

    def validate_shapes(self, input_count: int) -> bool:
        """Return whether the weights have the shapes for `input_count` inputs."""
        shapes = self.linear.shape, self.hidden.shape, self.output.shape
        return shapes == ((input_count,), (self.output.size, input_count), (self.output.size,))

    def compute_gradients(
        self, inputs: np.ndarray, labels: np.ndarray, offsets: np.ndarray, is_multi_label: bool
    ) -> list[np.ndarray]:
        """Return the gradients of the queries' mean loss, with `offsets` added to the scores.

        A query's loss is -Σ ln softmax(scores) over its h positives, divided by √h. With
        `is_multi_label`, each positive's softmax omits the other positives.
        """
        activations = np.maximum(self.hidden @ inputs, 0)
        scores = offsets + self.linear @ inputs + self.output @ activations
        exp_scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        counts = labels.sum(axis=1, keepdims=True, dtype=float32)
        if is_multi_label:
            negatives = exp_scores * ~labels
            negative_sums = negatives.sum(axis=1, keepdims=True) + float32(1e-9)
            inverse_sums = labels / (exp_scores + negative_sums)
            residuals = (
                negatives * inverse_sums.sum(axis=1, keepdims=True) - negative_sums * inverse_sums
            )
        else:
            residuals = exp_scores / exp_scores.sum(axis=1, keepdims=True) * counts - labels
        score_gradients = residuals / (np.sqrt(counts) * len(labels))
        by_input = inputs * score_gradients[:, None]
        by_unit = ((activations > 0).astype(float32) @ by_input.swapaxes(1, 2)).sum(axis=0)
        return [
            by_input.sum(axis=(0, 2)),
            by_unit * self.output[:, None],
            (by_unit * self.hidden).sum(axis=1),
        ]


class _Adam:
    """Adam with β₁ = 0.9 and β₂ = 0.99. It updates `weights` in place."""

    def __init__(self, weights: list[np.ndarray]) -> None:
        self._state = [(weight, np.zeros_like(weight), np.zeros_like(weight)) for weight in weights]
        self._step = 0

    def apply_gradients(self, gradients: list[np.ndarray], learning_rate: float) -> None:
        self._step += 1
        rate = learning_rate * (1 - 0.99**self._step) ** 0.5 / (1 - 0.9**self._step)
        for (weight, mean, mean_square), gradient in zip(self._state, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            mean_square += 0.01 * (gradient * gradient - mean_square)
            weight -= rate * mean / (np.sqrt(mean_square) + 1e-8)


def _compute_standardizer(dataset: RerankerDataset, rows: np.ndarray) -> np.ndarray:
    """Return the matrix that gives each input but the constant mean 0 and variance 1."""
    sample, _, is_candidate = dataset.get_batch(rows[:: len(rows) // 500 + 1])
    inputs = sample.swapaxes(0, 1)[:, is_candidate]
    deviations = inputs.std(axis=1, dtype=float)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-4)
    matrix = np.diag(scales)
    matrix[:, -1] = -inputs.mean(axis=1, dtype=float) * scales
    matrix[-1, -1] = 1
    return matrix.astype(float32)


def fit_reranker(
    dataset: RerankerDataset,
    rows: np.ndarray,
    rng: np.random.Generator,
    report_progress: ProgressCallback,
) -> MlpReranker:
    """Fit a reranker on the queries `rows`, each of which has a positive candidate."""
    input_count = len(dataset.inputs[0])
    standardizer = _compute_standardizer(dataset, rows)
    hidden = rng.standard_normal((_HIDDEN_UNIT_COUNT, input_count), float32)
    hidden /= float32(np.sqrt(input_count))
    model = MlpReranker(np.zeros(input_count, float32), hidden, np.zeros(len(hidden), float32))
    weights = [model.linear, model.hidden, model.output]
    penalties = np.array([0.1, 1, 1], float32) * float32(_PENALTY / len(rows))
    optimizer = _Adam(weights)
    step_count = max(EPOCH_COUNT * len(rows) // _BATCH_SIZE, _MIN_STEPS)
    for step in range(1, step_count + 1):
        inputs, labels, is_candidate = dataset.get_batch(rng.choice(rows, _BATCH_SIZE))
        offsets = np.where(is_candidate, inputs[:, 0], -np.inf)
        gradients = model.compute_gradients(
            standardizer @ inputs, labels, offsets, dataset.is_multi_label
        )
        for gradient, penalty, weight in zip(gradients, penalties, weights, strict=True):
            gradient += penalty * weight
        optimizer.apply_gradients(gradients, _LEARNING_RATE * (1 - step / (step_count + 1)))
        report_progress(step / step_count)
    linear = model.linear @ standardizer + MlpReranker.create_identity(input_count).linear
    return MlpReranker(linear, model.hidden @ standardizer, model.output)
