"""Mult-VAE inference in NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cofipoints.data.pairs import Pairs
from cofipoints.models.linear.linalg.normalization import compute_inverse_sqrt_sums
from cofipoints.ranking.factors import make_cosine_ranker
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker, Vectors, require_finite
from cofipoints.ranking.sparse_item_weights import find_top_contributors


def normalize_rows(history: Pairs) -> sparse.csr_array:
    """Return the encoder's input: the users-by-items weights, with rows of unit L2 norm."""
    inputs = history.to_csr(weighted=True)
    inputs.data *= np.repeat(
        compute_inverse_sqrt_sums(inputs.power(2), axis=1), history.user_degrees
    )
    return inputs


@dataclass(eq=False)
class MultVAERanker(
    Ranker,
    kind="autoencoder",
    keys=(
        "encoder",
        "encoder_biases",
        "mean",
        "mean_biases",
        "decoder",
        "decoder_biases",
        "output",
        "output_biases",
    ),
):
    """The weights and biases of four linear layers that map a history to scores.

    Attributes:
        encoder: Shape (items, hidden), followed by tanh.
        mean: Shape (hidden, factors).
        decoder: Shape (factors, hidden), followed by tanh.
        output: Shape (items, hidden), applied transposed.
    """

    encoder: np.ndarray
    encoder_biases: np.ndarray
    mean: np.ndarray
    mean_biases: np.ndarray
    decoder: np.ndarray
    decoder_biases: np.ndarray
    output: np.ndarray
    output_biases: np.ndarray

    def __post_init__(self) -> None:
        require_finite(*vars(self).values())

    def _compute_activations(self, inputs: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return the hidden activations of the encoder and of the decoder."""
        encoded = np.tanh(inputs @ self.encoder + self.encoder_biases)
        factors = encoded @ self.mean + self.mean_biases
        return encoded, np.tanh(factors @ self.decoder + self.decoder_biases)

    def scores(self, query: Query) -> np.ndarray:
        _, decoded = self._compute_activations(normalize_rows(query.history))
        return decoded @ self.output.T + self.output_biases

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        """Return the history item with the largest gradient-times-input attribution."""
        inputs = normalize_rows(query.history)
        contributions = np.zeros((inputs.nnz, items.shape[1]), np.float32)
        activations = zip(*self._compute_activations(inputs), strict=True)
        for user, (encoded, decoded) in enumerate(activations):
            gradients = (self.output[items[user]] * (1 - decoded**2)) @ self.decoder.T
            gradients = (gradients @ self.mean.T) * (1 - encoded**2)
            pair_slice = slice(inputs.indptr[user], inputs.indptr[user + 1])
            input_gradients = self.encoder[inputs.indices[pair_slice]] @ gradients.T
            contributions[pair_slice] = inputs.data[pair_slice, None] * input_gradients
        return np.where(items < 0, items, find_top_contributors(query.history, contributions))

    def make_item_ranker(self) -> Ranker:
        return make_cosine_ranker(self.output)

    def vectors(self, train: Pairs) -> Vectors:
        _, decoded = self._compute_activations(normalize_rows(train))
        user_vectors = np.column_stack([decoded, np.ones(len(decoded), np.float32)])
        item_vectors = np.column_stack([self.output, self.output_biases])
        return Vectors(user_vectors, item_vectors, is_exact=True)

    def fits(self, users: int, items: int) -> bool:
        hidden, factors = self.encoder_biases.size, self.mean_biases.size
        encoder_shapes = [(items, hidden), (hidden,), (hidden, factors), (factors,)]
        decoder_shapes = [(factors, hidden), (hidden,), (items, hidden), (items,)]
        return [
            array.shape for array in self.to_arrays().values()
        ] == encoder_shapes + decoder_shapes
