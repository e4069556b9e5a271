"""A lower bound for EASE: one triangle of the float32 Cholesky inverse of a Gram matrix."""

import numpy as np
from scipy.linalg import lapack


def prepare_data(matrix):
    return (matrix.T @ matrix).toarray(order="F")


def fit_model(gram, method, params, core_count):
    np.fill_diagonal(gram, gram.diagonal() + params["reg"])
    factor, _ = lapack.spotrf(gram, lower=True, clean=False, overwrite_a=True)
    lapack.spotri(factor, lower=True, overwrite_c=True)
    return lambda users, k: []
