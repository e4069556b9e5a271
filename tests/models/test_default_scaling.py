"""The data-dependent defaults of GF-CF, LightGCN and Mult-VAE."""

import numpy as np
import pandas as pd
import pytest
from conftest import require_method

import cofipoints
from cofipoints.data.pairs import Pairs
from cofipoints.models.registry import find_method

LARGE_DATA_DEFAULTS = {
    "gf-cf": {"factors": 256, "alpha": 0.3},
    "lightgcn": {"reg": 0.001, "learning_rate": 0.03, "batches": 32},
    "mult-vae": {"beta": 0.2},
}


def resolve_params(name, shape, pair_count, **params):
    user_count, item_count = shape
    flat_indices = np.linspace(0, user_count * item_count - 1, pair_count).astype(np.int64)
    pairs = Pairs.from_indices(*np.divmod(flat_indices, item_count), shape)
    method = find_method(name)
    resolved = method.resolve_params(method.Params(**params), pairs)
    return resolved.model_dump(include=set(LARGE_DATA_DEFAULTS[name]))


@pytest.mark.parametrize("name", LARGE_DATA_DEFAULTS)
@pytest.mark.parametrize(
    ("shape", "pair_count"),
    [((6022, 3043), 716_000), ((29_858, 40_981), 729_000)],
    ids=["ml1m-m1", "gowalla"],
)
def test_resolve_keeps_reference_values_on_large_data(name, shape, pair_count):
    assert resolve_params(name, shape, pair_count) == LARGE_DATA_DEFAULTS[name]


@pytest.mark.parametrize(
    ("name", "shape", "pair_count", "expected"),
    [
        ("gf-cf", (1400, 900), 10_000, {"factors": 19, "alpha": 1.11}),
        ("gf-cf", (6000, 300), 500_000, {"factors": 37, "alpha": 0.3}),
        ("gf-cf", (2, 2), 2, {"factors": 1, "alpha": 1.39}),
        ("lightgcn", (1400, 900), 10_000, {"reg": 0.00707, "learning_rate": 0.0113, "batches": 5}),
        ("lightgcn", (2, 2), 2, {"reg": 0.01, "learning_rate": 0.00949, "batches": 3}),
        ("mult-vae", (1400, 900), 10_000, {"beta": 0.737}),
    ],
)
def test_resolve_scales_defaults_on_small_data(name, shape, pair_count, expected):
    assert resolve_params(name, shape, pair_count) == expected


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("gf-cf", {"factors": 500, "alpha": 0}),
        ("lightgcn", {"reg": 0, "learning_rate": 0.5, "batches": 100}),
        ("mult-vae", {"beta": 0}),
    ],
)
def test_resolve_keeps_explicit_values(name, params):
    assert resolve_params(name, (1400, 900), 10_000, **params) == params


@pytest.fixture(scope="module")
def sparse_split():
    """Synthetic train and test pairs: 600 users in 12 clusters, 400 items, 9 samples per user."""
    rng = np.random.default_rng(0)
    preferences = rng.lognormal(0, 0.5, 400) * rng.lognormal(0, 1.3, (12, 400))
    preferences /= preferences.sum(axis=1, keepdims=True)
    rows = [
        (user, item, index < 7)
        for user in range(600)
        for index, item in enumerate(rng.choice(400, 9, replace=False, p=preferences[user % 12]))
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "is_train"])
    return [frame.loc[mask, ["user", "item"]] for mask in (frame["is_train"], ~frame["is_train"])]


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE_DATA_DEFAULTS)
def test_default_recall_on_sparse_data_is_close_to_ease(name, sparse_split):
    require_method(name)
    train, test = sparse_split

    def compute_recall(method_name, **params):
        model = cofipoints.fit(train, method_name, assess=False, threads=1, **params)
        return model.evaluate(test, 20, ["recall"])["recall@20"]

    default_recall = compute_recall(name)
    assert default_recall > 0.95 * compute_recall("ease")
    assert default_recall > 1.05 * compute_recall(name, **LARGE_DATA_DEFAULTS[name])
