"""The implicit adapter, with one BLAS thread as its documentation recommends."""

import warnings

from implicit import als, bpr, lmf, nearest_neighbours
from implicit.utils import ParameterWarning
from threadpoolctl import threadpool_limits

METHODS = {
    "ALS": als.AlternatingLeastSquares,
    "BPR": bpr.BayesianPersonalizedRanking,
    "LMF": lmf.LogisticMatrixFactorization,
    "Cosine": nearest_neighbours.CosineRecommender,
    "BM25": nearest_neighbours.BM25Recommender,
}

threadpool_limits(1, "blas")
warnings.simplefilter("ignore", ParameterWarning)  # raised for a matrix that implicit creates


def prepare_data(matrix):
    return matrix.copy()


def fit_model(matrix, method, params, core_count):
    model = METHODS[method](**params, num_threads=core_count)
    model.fit(matrix, show_progress=False)
    return lambda users, k: model.recommend(users, matrix[users], k)[0]
