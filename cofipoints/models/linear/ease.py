"""EASE: each item as a linear function of the others, in closed form.

Steck. Embarrassingly Shallow Autoencoders for Sparse Data. WWW, 2019.

B minimizes ‖X - XB‖² + λ‖B‖² with a zero diagonal. With P = (XᵀX + λI)⁻¹, B_ij = -P_ij / P_jj.
"""

import math
from functools import partial

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import ProgressCallback
from cofipoints.models.linear.linalg.block_inverse import (
    TILE_SIZE,
    invert_and_negate,
    partition_into_tiles,
)
from cofipoints.models.linear.linalg.gram_matrix import compute_lower_gram
from cofipoints.models.linear.neighbors import SinglePassMethod
from cofipoints.ranking.dense_item_weights import DenseItemWeights
from cofipoints.utils.parallel import map_in_threads
from cofipoints.utils.validation import Settings

_MAX_DEGREE_PER_REG = 10_000  # with a larger item degree, float32 rounds λ in its third digit
_MAX_EXACT_COUNT = 2**24  # float32 cannot represent every larger integer


class EASEParams(Settings):
    reg: float | None = Field(
        None, ge=1e-6, le=1e12, description="λ, the L2 penalty; the default depends on the data"
    )


def _resolve_reg(params: EASEParams, train: Pairs) -> float:
    """Return λ. The default is proportional to the mean item degree of a pair over √pairs."""
    if params.reg:
        return params.reg
    mean_degree = np.average(train.item_degrees, weights=train.item_degrees)  # mean over the pairs
    return float(f"{800 * mean_degree / math.sqrt(len(train)):.2g}")


def _select_dtype(params: EASEParams, train: Pairs) -> np.dtype:
    """Return float32, or float64 if float32 would round λ or a count on the diagonal of XᵀX."""
    is_safe = train.item_degrees.max() <= min(
        _MAX_DEGREE_PER_REG * _resolve_reg(params, train), _MAX_EXACT_COUNT
    )
    return np.dtype(np.float32 if is_safe else np.float64)


class EASE(SinglePassMethod[EASEParams]):
    label = "EASE"
    Params = EASEParams
    grid = {"reg": [30, 80, 200, 500, 1200, 3000]}

    def fit_ranker(self, report_progress: ProgressCallback) -> DenseItemWeights:
        dtype = _select_dtype(self.params, self.train)
        matrix = compute_lower_gram(self.train, dtype, self.threads, partial(report_progress, 0))
        np.fill_diagonal(matrix, matrix.diagonal() + _resolve_reg(self.params, self.train))
        invert_and_negate(matrix, self.threads, report_progress)
        scales = -1 / matrix.diagonal()  # the sign of P cancels

        def mirror_and_scale(rows: slice) -> None:
            for columns in partition_into_tiles(rows.start):
                np.multiply(matrix[rows, columns].T, scales[rows], out=matrix[columns, rows])
            diagonal_block = matrix[rows, rows]
            np.copyto(
                diagonal_block, diagonal_block.T, where=~np.tri(len(diagonal_block), dtype=bool)
            )
            matrix[rows, : rows.stop] *= scales[: rows.stop]
            report_progress(1)

        map_in_threads(mirror_and_scale, partition_into_tiles(len(matrix))[::-1], self.threads)
        np.fill_diagonal(matrix, 0)
        return DenseItemWeights(matrix.astype(np.float32, copy=False))

    @classmethod
    def resolve_params(cls, params: EASEParams, train: Pairs) -> EASEParams:
        return params.model_copy(update={"reg": _resolve_reg(params, train)})

    @classmethod
    def seconds(cls, params: EASEParams, train: Pairs) -> float:
        return 8e-12 * train.item_count**3 + 1e-9 * float(train.user_degrees @ train.user_degrees)

    @classmethod
    def memory(cls, params: EASEParams, train: Pairs) -> float:
        bytes_per_entry = 4 if _select_dtype(params, train) == np.float32 else 8 + 4
        return (
            bytes_per_entry * train.item_count * (train.item_count + 3 * TILE_SIZE)
            + 24 * len(train)
            + 3e7
        )
