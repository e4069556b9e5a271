"""GF-CF: a linear filter and an ideal low-pass filter on the item graph, in closed form.

Shen, Wu, Zhang, Shan, Zhang, Letaief and Li. How Powerful is Graph Convolution for
Recommendation? CIKM, 2021.

Let R be the symmetrically normalized interaction matrix, D the item degrees, and V the leading
right singular vectors of R. The scores of a user's row x are x (RᵀR + α D^-½ VVᵀ D^½). That
items-by-items matrix is never materialized.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.sparse import CsrMatrix, make_csr_matrix
from cofipoints.models.base import FactorCount, ProgressCallback, Regularization
from cofipoints.models.default_scaling import scale_default
from cofipoints.models.linear.linalg.eigensolver import (
    compute_leading_eigenvectors,
    get_subspace_size,
)
from cofipoints.models.linear.linalg.normalization import (
    compute_inverse_sqrt_sums,
    convert_from_scipy,
    normalize_by_degrees,
)
from cofipoints.models.linear.linalg.sparse_dense_product import multiply_sparse_dense
from cofipoints.models.linear.neighbors import SinglePassMethod
from cofipoints.ranking.query import Query
from cofipoints.ranking.ranker import Ranker, Scores, Vectors
from cofipoints.ranking.sparse_item_weights import (
    find_top_contributors,
    is_valid_csr,
    make_weighted_csr,
    multiply_to_dense,
)
from cofipoints.utils.parallel import limit_blas_threads
from cofipoints.utils.validation import Settings


@dataclass(eq=False)
class GraphFilter(
    Ranker, kind="graph-filter", keys=("starts", "users", "strengths", "sources", "targets")
):
    """A ranker with the scores x (RᵀR + input_factors·output_factorsᵀ).

    Attributes:
        indptr, user_indices, edge_weights: Rᵀ in CSR format, of shape (items, users).
        input_factors: α D^-½ V.
        output_factors: D^½ V.
    """

    indptr: np.ndarray
    user_indices: np.ndarray
    edge_weights: np.ndarray
    input_factors: np.ndarray
    output_factors: np.ndarray

    @cached_property
    def _item_users(self) -> CsrMatrix:
        return make_csr_matrix(CsrPattern(self.indptr, self.user_indices), self.edge_weights)

    @cached_property
    def _user_count(self) -> int:
        return int(self.user_indices.max()) + 1

    def _apply_filters(self, history: Pairs) -> np.ndarray:
        user_similarities = multiply_to_dense(
            make_weighted_csr(history), self._item_users, self._user_count
        )
        scores = (history.to_csr(weighted=True) @ self.input_factors) @ self.output_factors.T
        scores += multiply_sparse_dense(self._item_users, user_similarities.T).T
        return scores

    def scores(self, query: Query) -> np.ndarray:
        return self._apply_filters(query.history)

    def reasons(self, query: Query, items: np.ndarray) -> np.ndarray:
        history = query.history
        item_users = sparse.csr_array((self.edge_weights, self.user_indices, self.indptr))
        contributions = np.zeros((len(history), items.shape[1]), np.float32)
        for user, recommended_items in enumerate(items):
            history_items = history.get_row(user)
            linear = item_users[history_items] @ item_users[recommended_items].toarray().T
            low_pass = self.input_factors[history_items] @ self.output_factors[recommended_items].T
            contributions[slice(*history.user_items.indptr[user : user + 2])] = linear + low_pass
        contributions *= history.to_csr(weighted=True).data[:, None]
        return np.where(items < 0, items, find_top_contributors(history, contributions))

    def _score_items(self, items: np.ndarray) -> np.ndarray:
        """Return the scores of a one-item history for each of `items`."""
        history = Pairs.from_sorted(np.ones(len(items), int), items, len(self.output_factors))
        return self._apply_filters(history)

    def make_item_ranker(self) -> Ranker:
        return Scores(self._score_items)

    def vectors(self, train: Pairs) -> Vectors:
        return Vectors(
            train.to_csr(weighted=True) @ self.input_factors, self.output_factors, is_exact=False
        )

    def fits(self, users: int, items: int) -> bool:
        expected_shape = items, self.output_factors.size // items
        return (
            is_valid_csr(CsrMatrix(self.indptr, self.user_indices, self.edge_weights), items, users)
            and self.input_factors.shape == self.output_factors.shape == expected_shape
            and len(self.user_indices) > 0
        )


class GFCFParams(Settings):
    factors: FactorCount | None = Field(
        None, description="the rank of the low-pass filter; the default depends on the data"
    )
    alpha: Regularization | None = Field(
        None, description="α, the weight of the low-pass filter; the default depends on the data"
    )


def _resolve_factor_count(params: GFCFParams, train: Pairs) -> int:
    # Near the full rank of R, the low-pass filter approaches the identity.
    max_count = max(min(train.shape) // 8, 1)
    return params.factors or min(round(scale_default(256, 2 / 3, train)), max_count)


def _resolve_alpha(params: GFCFParams, train: Pairs) -> float:
    return scale_default(0.3, -1 / 3, train) if params.alpha is None else params.alpha


class GFCF(SinglePassMethod[GFCFParams]):
    label = "GF-CF"
    Params = GFCFParams
    grid = {"factors": [16, 64, 256], "alpha": [0.1, 0.3, 1.0]}
    implementation_version = 2

    def fit_ranker(self, report_progress: ProgressCallback) -> GraphFilter:
        interactions = self.train.to_csr(weighted=True)
        graph, scales = (
            normalize_by_degrees(interactions),
            compute_inverse_sqrt_sums(interactions, axis=0)[:, None],
        )
        user_items, item_users = convert_from_scipy(graph), convert_from_scipy(graph.T)

        def multiply_gram(columns: np.ndarray) -> np.ndarray:
            return multiply_sparse_dense(item_users, multiply_sparse_dense(user_items, columns))

        factor_count = _resolve_factor_count(self.params, self.train)
        with limit_blas_threads(1):
            vectors = compute_leading_eigenvectors(
                multiply_gram, len(scales), factor_count, report_progress
            )
        input_factors = _resolve_alpha(self.params, self.train) * scales * vectors
        output_factors = np.divide(vectors, scales, out=np.zeros_like(vectors), where=scales > 0)
        return GraphFilter(*item_users, input_factors, output_factors)

    @classmethod
    def resolve_params(cls, params: GFCFParams, train: Pairs) -> GFCFParams:
        factor_count, alpha = _resolve_factor_count(params, train), _resolve_alpha(params, train)
        return params.model_copy(update={"factors": factor_count, "alpha": alpha})

    @classmethod
    def seconds(cls, params: GFCFParams, train: Pairs) -> float:
        width = get_subspace_size(train.item_count, _resolve_factor_count(params, train))
        fit_seconds = width * (6e-9 * len(train) + 1e-9 * width * train.item_count)
        return fit_seconds + train.user_count * (1e-10 * len(train) + 5e-9 * train.item_count)

    @classmethod
    def memory(cls, params: GFCFParams, train: Pairs) -> float:
        width = get_subspace_size(train.item_count, _resolve_factor_count(params, train))
        return width * (36 * train.item_count + 4 * train.user_count) + 48 * len(train) + 3e7
