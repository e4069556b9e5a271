"""`cofi init`, `cofi fit` and `cofi evaluate`, through to the recommendations of the model."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error, write_config

import cofipoints


def run_recommend(*arguments):
    """Return the standard output of `cofi recommend` as a frame, and its standard error."""
    result = run_cli("recommend", "m.npz", *arguments)
    return pd.read_csv(io.StringIO(result.stdout), dtype=str, keep_default_na=False), result.stderr


@pytest.mark.slow
def test_init_config_runs_and_fit_uses_its_search_result(clicks):
    run_cli("init", clicks, "--read", "user=1", "--out", "sub/custom.yaml")
    assert "exists" in run_cli_expecting_error("init", clicks, "--out", "sub/custom.yaml")
    assert "CoFi-points(ui)" in run_cli("run", "sub/custom.yaml").stdout
    run_cli(
        "fit",
        clicks,
        "--from",
        "results/custom",
        "--method",
        "bpr",
        "--set",
        "factors=6",
        "--out",
        "m.npz",
    )
    search_results = json.loads(Path("results/custom/chosen.json").read_text())["choices"]
    expected = search_results["bpr"]["settings"][0] | {"factors": 6}
    assert expected.items() <= cofipoints.load("m.npz").params.items()


def test_fit_from_run_uses_latest_params_and_min_rating(clustered_interactions):
    pd.concat(clustered_interactions).assign(rating=lambda frame: frame["item"] % 5).to_csv(
        "r.csv", index=False
    )
    for reg in ([1, 100], 7):
        run_cli(
            "run", write_config({"ease": {"reg": reg}}, data={"path": "r.csv", "min_rating": 1})
        )
    run_cli("fit", "r.csv", "--from", "results/c", "--method", "ease", "--out", "m.npz")
    model = cofipoints.load("m.npz")
    assert model.params == {"reg": 7}
    assert len(model.seen) == len(cofipoints.read("r.csv", min_rating=1))


def test_fit_from_search_uses_min_rating(clustered_interactions):
    pd.concat(clustered_interactions).assign(rating=lambda frame: frame["item"] % 5).to_csv(
        "r.csv", index=False
    )
    run_cli(
        "tune", write_config({"ease": {"reg": [1, 9]}}, data={"path": "r.csv", "min_rating": 1})
    )
    run_cli("fit", "r.csv", "--from", "results/c", "--out", "m.npz")
    assert len(cofipoints.load("m.npz").seen) == len(cofipoints.read("r.csv", min_rating=1))


def test_recommend_serves_known_unknown_and_history_users(clicks):
    run_cli("fit", clicks, "--method", "bpr", "--set", "iterations=2e3", "--out", "m.npz")
    all_users, _ = run_recommend()
    assert list(all_users.columns) == ["user", "rank", "item", "score"] and len(all_users) == 3000
    actual, stderr = run_recommend("--user", "unknown-user", "--user", 5, "-k", 2)
    assert "Unknown users get the most popular items: unknown-user" in stderr
    counts = pd.read_csv(clicks)["item"].value_counts()
    assert list(actual["score"][:2].astype(float)) == list(counts[:2])
    assert list(actual["item"][2:]) == list(all_users.loc[all_users["user"] == "5", "item"][:2])
    Path("history.csv").write_text(f"user,item\n5,{actual['item'][2]}\nnew,unknown-item\n")
    actual, stderr = run_recommend("--history", "history.csv", "-k", 99)
    assert actual["user"].value_counts().to_dict() == {"new": 64, "5": 64 - 13 - 1}
    assert "1 items that the model does not know" in stderr and "popular items: new" in stderr


def test_recommend_preserves_unusual_ids_and_escapes_formulas():
    ids = ["007", "7", "NA", "a,b", 'say "x"', "-5", "-yelp_id", "中", "=1+1", "@SUM(A1)"]
    pd.DataFrame({"user": ids, "item": ids}).to_csv("train.csv", index=False)
    pd.DataFrame({"user": ids, "item": np.roll(ids, 1)}).to_csv("test.csv", index=False)
    run_cli("fit", "train.csv", "--method", "poprank", "--out", "m.npz")
    assert set(run_recommend("--raw")[0]["item"]) == set(ids)
    actual, stderr = run_recommend()
    assert set(actual["user"]) == set(actual["item"]) == {*ids[:-2], "'=1+1", "'@SUM(A1)"}
    assert "--raw" in stderr
    actual.to_csv("recs.csv", index=False)
    metric_means = cofipoints.evaluate("recs.csv", "train.csv", "test.csv", 9, ["recall"])
    assert metric_means == {"recall@9": 1}


@pytest.mark.parametrize("method", ["poprank", "ease", "item-knn"])
def test_evaluate_of_saved_recommendations_matches_run(method):
    metrics = "precision,recall,f1,ndcg,one-call,map,mrr,coverage"
    config = write_config({method: {}}, split={"copies": 1}, k=[5, 10], metrics=metrics.split(","))
    run_cli("run", config)
    run_cli("split", config, "--out", ".")
    run_cli("fit", "copy1-train", "--method", method, "--out", "m.npz")
    run_recommend()[0].sample(frac=1, random_state=0).to_csv("recs.csv", index=False)
    result = run_cli(
        "evaluate",
        "recs.csv",
        "--train",
        "copy1-train",
        "--test",
        "copy1-test",
        "-k",
        "5,10",
        "--metrics",
        metrics,
    )
    expected = pd.read_csv("results/c/summary.csv")[["metric", "mean"]]
    assert (
        pd.read_csv(io.StringIO(result.stdout)).to_numpy().tolist() == expected.to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "factor=3"], "did you mean 'factors'?"),
        (["--set", "seed=3"], "unknown key 'seed'"),
        (["--set", "reg=-1"], "--set.reg"),
        (["--read", "usr=1"], "did you mean 'user'?"),
        (["--read", "timed=1"], "unknown key 'timed'"),
        (["--method", "bpx"], "did you mean 'bpr'?"),
        (["--from", "nowhere"], "nowhere holds no results"),
        (["--threads", "0"], "threads"),
        (["--out", "clicks.csv"], "is the input"),
        (["--out", "clicks.csv/m"], "cannot write"),
    ],
)
def test_fit_rejects_invalid_options(arguments, expected, clicks):
    assert expected in run_cli_expecting_error("fit", clicks, "--out", "m.npz", *arguments)
