"""The LensKit adapter. Inference uses one process, since a pool takes seconds to start."""

import os

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.als import ImplicitMFScorer
from lenskit.basic import PopScorer
from lenskit.data import from_interactions_df
from lenskit.flexmf import FlexMFImplicitScorer
from lenskit.knn import EASEScorer, ItemKNNScorer, SLIMScorer, UserKNNScorer

METHODS = {
    "Pop": PopScorer,
    "FlexMF": FlexMFImplicitScorer,
    "ImplicitMF": ImplicitMFScorer,
    "ItemKNN": ItemKNNScorer,
    "UserKNN": UserKNNScorer,
    "EASE": EASEScorer,
    "SLIM": SLIMScorer,
}

os.environ["LK_TORCH_COMPILE"] = "0"  # compiling FlexMF would take longer than these fits


def prepare_data(matrix):
    users, items = matrix.nonzero()
    data = from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items}))
    data.interactions().matrix()  # built lazily
    return data


def fit_model(data, method, params, core_count):
    pipeline = topn_pipeline(METHODS[method](**params))
    pipeline.train(data)

    def recommend_items(users, k):
        recommendations = batch.recommend(pipeline, users.tolist(), k, n_jobs=1)
        return [item_list.ids() for item_list in recommendations.lists()]

    return recommend_items
