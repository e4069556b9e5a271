"""The Cornac adapter. Cornac ranks for one user at a time."""

from inspect import signature

import cornac
import numpy as np


def prepare_data(matrix):
    id_maps = ({index: index for index in range(count)} for count in matrix.shape)
    users, items = (indices.astype(int) for indices in matrix.nonzero())
    data = cornac.data.Dataset(*matrix.shape, *id_maps, (users, items, np.ones(matrix.nnz)))
    _ = data.matrix  # built lazily
    return data


def fit_model(data, method, params, core_count):
    model_class = getattr(cornac.models, method)
    # Passing a seed would restrict Cornac to one thread.
    options = {"num_threads": core_count, "verbose": False}
    options = {
        key: value for key, value in options.items() if key in signature(model_class).parameters
    }
    model, matrix = model_class(**params, **options).fit(data), data.matrix

    def rank_user(user, k):
        # `rank` is faster than `recommend`, which sorts the full catalog and maps IDs.
        is_unseen = np.ones(data.num_items, bool)
        is_unseen[matrix.indices[matrix.indptr[user] : matrix.indptr[user + 1]]] = False
        return model.rank(user, np.flatnonzero(is_unseen), k)[0][:k].copy()

    if method == "EASE":  # `score` returns shape (1, item_count), but `rank` requires a vector
        model.score = lambda user, score=model.score: score(user).ravel()
    return lambda users, k: [rank_user(user, k) for user in users]
