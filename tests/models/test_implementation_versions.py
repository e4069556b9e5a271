"""A built-in method's scores change only together with its `implementation_version`.

`expected_scores.json` holds the scores of each current version on fixed synthetic data. With
COFI_RECORD_SCORES=1, the tests record the scores of a new version; they never overwrite one.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import require_method

import cofipoints
from cofipoints.evaluation.metrics import METRICS
from cofipoints.experiment.execution.versions import EVALUATION_VERSION
from cofipoints.models.registry import BUILT_IN_METHODS

EXPECTED_PATH = Path(__file__).with_name("expected_scores.json")
SHORT_TRAINING = {
    "cofi-blend": {"factors": 14, "iterations": 300, "reg": 0.01},
    "gf-cf": {"factors": 8},
    "ials": {"factors": 8, "iterations": 3},
    "lightgcn": {"factors": 8, "epochs": 2},
    "mult-vae": {"hidden": 16, "factors": 8, "epochs": 2},
    "neumf": {"epochs": 1},
    "neupr": {"epochs": 1},
}
# The largest difference between CPU kernels that passes, relative to the scores' spread.
TOLERANCE = 0.002
RERANKER_TOLERANCE = 0.02


@pytest.fixture(scope="module")
def orders():
    return cofipoints.timed_log(users=160, items=60)


def assert_matches_recorded(case, version, actual, tolerance):
    recorded = json.loads(EXPECTED_PATH.read_text())
    if version > recorded.get(case, {"version": 0})["version"]:
        if not os.environ.get("COFI_RECORD_SCORES"):
            pytest.fail(f"{case} has no scores for version {version}: set COFI_RECORD_SCORES=1")
        recorded[case] = {"version": version, "values": [float(f"{x:.6g}") for x in actual]}
        lines = [f"{json.dumps(key)}: {json.dumps(recorded[key])}" for key in sorted(recorded)]
        EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    expected = recorded[case]["values"]
    assert version == recorded[case]["version"]
    np.testing.assert_allclose(
        actual,
        expected,
        atol=tolerance * np.ptp(expected),
        err_msg=f"{case} changed: increment its version, record its scores with "
        "COFI_RECORD_SCORES=1, and regenerate its rows in results/",
    )


def compute_sample_scores(model, history):
    """Return the scores of 8 items for 3 training users and, if the method can, one new user."""
    options = {"k": 8, "only": range(1003, 1061, 8), "watcher": cofipoints.Watcher()}
    frames = [model.recommend([1, 2, 3], **options)]
    if history is not None:
        frames.append(model.recommend(history=history, **options))
    return np.concatenate([frame.sort_values(["user", "item"])["score"] for frame in frames])


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        *((name, "all") for name in BUILT_IN_METHODS),
        ("cofi-blend", "ids"),
        ("cofi-blend", "timestamps"),
    ],
)
def test_fit_scores_match_implementation_version(name, columns, orders):
    method = require_method(name)
    frame = orders.iloc[:, : {"ids": 2, "timestamps": 3, "all": 4}[columns]]
    reader_options = {"weight": "quantity"} if columns == "all" else {}
    train = cofipoints.read(frame[frame["user"] < 160], **reader_options)
    params = SHORT_TRAINING.get(name, {"iterations": 50} if method.schedule else {})
    model = cofipoints.fit(train, name, repeats=columns == "all", **params)
    history = frame[frame["user"] == 160] if method.serves_new_users else None
    assert_matches_recorded(
        name if columns == "all" else f"{name} with {columns}",
        method.implementation_version,
        compute_sample_scores(model, history),
        RERANKER_TOLERANCE if name == "cofi-blend" else TOLERANCE,
    )


def test_evaluate_metrics_match_evaluation_version(orders):
    train, test = orders[:3000], orders[3000:]
    model = cofipoints.fit(train, "own-frequent", repeats=True)
    metric_values = model.evaluate(test, k=5, metrics=METRICS)
    assert_matches_recorded("evaluation", EVALUATION_VERSION, [*metric_values.values()], 1e-5)
