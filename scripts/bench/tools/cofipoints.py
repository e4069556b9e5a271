"""The cofipoints adapter."""

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.models.registry import find_method
from cofipoints.ranking.query import Query


def prepare_data(matrix):
    return Pairs.from_sorted(np.diff(matrix.indptr), matrix.indices, matrix.shape[1])


def fit_model(train, method, params, core_count):
    method_class = find_method(method)
    model = method_class(method_class.Params(**params), train, 0, core_count)
    model.advance(method_class.get_iteration_count(model.params), lambda _: None)
    recommender = model.build_recommender()

    def recommend_items(users, k):
        history = train.select_rows(users)
        return recommender.rank_top_k(Query(users, history, history), k, core_count).items

    return recommend_items
