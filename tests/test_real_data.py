"""Tests on the paper's datasets. They are skipped unless COFI_DATA is set."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import COFI, ROOT, run_cli, write_config

import cofipoints
from cofipoints.datasets.registry import load_named_dataset

pytestmark = pytest.mark.slow

EXPECTED_POPRANK_METRICS = {
    "ml1m/ML1M": [0.2821, 0.0407, 0.0634, 0.2935, 0.6676],
    "netflix5k5k/NF5kUsers5kItemsHalfHalf": [0.1730, 0.0564, 0.0684, 0.1795, 0.4474],
}


@pytest.mark.parametrize(
    ("name", "expected_pair_count"),
    {"ml100k": 55_375, "ml1m": 575_281, "usertag": 246_436, "netflix5k5k": 155_872}.items(),
)
def test_dataset_pair_counts_match_paper(name, expected_pair_count, real_data):
    events = load_named_dataset(name, real_data, False, cofipoints.Watcher())
    assert len(events) == expected_pair_count


@pytest.mark.parametrize("stem", EXPECTED_POPRANK_METRICS)
def test_poprank_matches_expected_metrics_on_published_splits(stem, real_data):
    splits = [
        {
            split_name: f"{real_data}/{stem}-copy{split_number}-{split_name}"
            for split_name in ("train", "valid", "test")
        }
        for split_number in (1, 2, 3)
    ]
    if not Path(splits[-1]["test"]).exists():
        pytest.skip("requires all three published splits")
    summary = cofipoints.run(write_config({"poprank": {}}, data={"splits": splits}))
    # The expected values break popularity ties in reverse order, changing the fourth decimal.
    expected = EXPECTED_POPRANK_METRICS[stem]
    assert (summary["mean"].round(4) - expected).abs().round(4).max() <= 0.0005
    metric_values = []
    for files in splits:
        frames = (
            pd.read_csv(files[split_name], sep=" ", header=None) for split_name in ("train", "test")
        )
        train, test = (99_999 - frame for frame in frames)
        metric_values.append(list(cofipoints.fit(train, "poprank").evaluate(test).values()))
    np.testing.assert_allclose(np.mean(metric_values, axis=0), expected, atol=0.0002)


def test_run_reuses_bundled_search_results_and_shows_published_metrics(real_data):
    result = run_cli("run", "ml100k", "--methods", "logistic-mf", "--data-dir", real_data)
    assert "Searching" not in result.stderr
    assert "Paper's" in result.stdout and "0.3832" in result.stdout
    other_protocol = write_config(
        {"logistic-mf": {"iterations": 10}}, data="ml100k", split={"test": 0.2}
    )
    assert "Paper's" not in run_cli("run", other_protocol, "--data-dir", real_data).stdout


@pytest.mark.parametrize("method", ["cofi-points-i", "cofi-points-u"])
def test_fold_in_ndcg_is_within_5_percent_of_trained_ndcg(method, real_data):
    train, test = (
        cofipoints.read(real_data / f"ml1m/ML1M-copy1-{split_name}").to_frame()
        for split_name in ("train", "test")
    )
    is_new, test = train["user"].str.endswith("0"), test[test["user"].str.endswith("0")]
    trained_in = cofipoints.fit(train, method).recommend(train["user"][is_new])
    folded_in = cofipoints.fit(train[~is_new], method).recommend(history=train[is_new])
    trained_ndcg, fold_in_ndcg = (
        cofipoints.evaluate(recommendations, train, test)["ndcg@5"]
        for recommendations in (trained_in, folded_in)
    )
    print(f"{method}: {fold_in_ndcg:.4f} with fold-in, {trained_ndcg:.4f} with training")
    assert fold_in_ndcg >= 0.95 * trained_ndcg


@pytest.mark.parametrize(
    ("file_name", "original", "mutated"),
    [
        (
            "pointwise_updates.py",
            "apply_sgd_update(item_coeffs, item, score_gradient, user)",
            "apply_sgd_update(item_coeffs, item, -score_gradient, user)",
        ),
        ("gradient_updates.py", "ONE - user.factor_rate * user.alpha", "ONE"),
        ("gradient_updates.py", "ONE - item.bias_rate * item.beta", "ONE"),
    ],
)
def test_check_fails_on_flipped_sign_or_dropped_regularizer(
    file_name, original, mutated, real_data
):
    for directory in ("cofipoints", "configs", "data"):
        shutil.copytree(ROOT / directory, directory)
    source = Path("cofipoints/models/sgd/shared", file_name)
    assert original in source.read_text()
    source.write_text(source.read_text().replace(original, mutated))
    method_arguments = ["--methods", "cofi-points-i"]
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache"}
    subprocess.run(
        [*COFI, "run", "ml100k", *method_arguments, "--data-dir", real_data],
        env=environment,
        check=True,
    )
    assert (
        "ndcg@5"
        in run_cli(
            "check",
            "results/ml100k",
            "--against",
            ROOT / "results/ml100k",
            *method_arguments,
            code=1,
        ).stdout
    )
