"""`cofi init`, `cofi run` and `cofi fit --from`."""

from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error, write_config

import cofipoints
from cofipoints.api.fit_arguments import load_run_options, resolve_method_and_params
from cofipoints.datasets.synthetic import timed_log
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.results.storage import Results

UNDERTRAINED_GRID = {"iterations": [1, 2]}


def run_init(interactions):
    interactions.to_csv("log.csv", index=False)
    messages = run_cli("init", "log.csv").stderr
    return load_experiments("log.yaml")[""].config, messages


@pytest.mark.parametrize("bpr", [UNDERTRAINED_GRID, {"iterations": 1}])
def test_fit_from_compares_methods_that_were_not_searched(bpr, clicks):
    methods = {"bpr": bpr, "labeled": {"method": "ease", "reg": 30}, "poprank": {}}
    run_cli("run", write_config(methods, data={"path": clicks.name}))
    messages = run_cli("fit", clicks, "--from", "results/c", "--out", "model.npz").stderr
    assert "labeled has the best validation score" in messages
    assert cofipoints.load("model.npz").method == "ease"


def test_fit_from_compares_on_validation_set_of_run(clicks):
    config = write_config({"bpr": UNDERTRAINED_GRID, "poprank": {}}, data={"path": clicks.name})
    run_cli("run", config)
    expected_score = cofipoints.tune(config).groupby("setting")["validation"].mean().max()
    messages = []
    watcher = type(
        "RecordingWatcher", (cofipoints.Watcher,), {"note": lambda _, text: messages.append(text)}
    )
    resolve_method_and_params(None, Path("results/c"), {}, watcher(), cofipoints.read(clicks))
    assert f"bpr {expected_score:.4f}" in messages[-1]


@pytest.mark.parametrize("command", ["run", "tune"])
def test_fit_from_carries_over_reader_options_repeats_and_horizon(command):
    events = timed_log(80, 40).rename(columns={"quantity": "rating"})
    events[:-50].to_csv("first.csv", index=False)
    events.to_csv("next-night.csv", index=False)
    split = {"at": "2025-10-01", "horizon": "4 weeks"}
    data = {"path": "first.csv", "min_rating": 2}
    run_cli(command, write_config({"ease": {"reg": [9, 99]}}, data=data, split=split, repeats=True))
    fit_arguments = [
        "fit",
        "next-night.csv",
        "--from",
        "results/c",
        "--out",
        "m.npz",
        "--no-assess",
    ]
    overrides = ["--min-rating", 1, "--no-repeats", "--horizon", "next"]
    for options, min_rating, expected in [([], 2, (True, "28d")), (overrides, 1, (False, "next"))]:
        run_cli(*fit_arguments, *options)
        model, positives = cofipoints.load("m.npz"), events[events["rating"] >= min_rating]
        assert (model.repeats, model.horizon) == expected
        assert len(model.seen) == len(positives.drop_duplicates(["user", "item"]))


def test_init_proposes_temporal_split_and_reports_repeats():
    interactions = timed_log(80, 40)
    config, messages = run_init(interactions)
    assert 0.75 < (interactions["time"] < config.split.at).mean() <= 0.8
    assert config.repeats and "repeat a user-item pair" in messages and "temporal split" in messages
    assert {"cofi-blend", "own-frequent", "recent-popular"} <= config.methods.keys()
    run_cli("run", "log.yaml", "--methods", "poprank,own-frequent,recent-popular")
    assert "exists" in run_cli_expecting_error("init", "log.csv")


def test_init_proposes_random_split_without_timestamps(clustered_interactions):
    config, messages = run_init(pd.concat(clustered_interactions))
    assert (config.split.at, config.split.test, config.repeats) == (None, 0.2, False)
    assert "cofi-blend" in config.methods and "own-frequent" not in config.methods
    assert "repeats" not in messages


def test_fit_from_compares_with_repeats_option_of_model(clustered_interactions):
    interactions = pd.concat(clustered_interactions)
    repeated_events = interactions.groupby("user").head(1)
    pd.concat([interactions, *[repeated_events] * 60]).to_csv("log.csv", index=False)
    methods = {"own-frequent": {}, "item-knn": {}}
    keys = {"repeats": True, "k": 1, "split": {"copies": 1}}
    run_cli("run", write_config(methods, data={"path": "log.csv"}, **keys))
    fit_arguments = ["fit", "log.csv", "--from", "results/c", "--out", "model.npz", "--no-assess"]
    assert "own-frequent has the best validation score" in run_cli(*fit_arguments).stderr
    assert (
        "item-knn has the best validation score" in run_cli(*fit_arguments, "--no-repeats").stderr
    )


def test_fit_from_lists_result_directories_of_dataset_list(clicks):
    config = write_config({"poprank": {}}, data=["demo"])
    assert "Nothing was searched" in run_cli("tune", config).stderr
    assert str(Path("results/c/demo")) in run_cli_expecting_error(
        "fit", clicks, "--from", "results/c", "--out", "m"
    )


def test_format_3_sample_loads_with_its_run_options():
    sample = ROOT / "tests/format-3/results"
    expected = pd.read_csv(sample / "summary.csv")
    pd.testing.assert_frame_equal(
        Results.from_directory(sample).summarize_metrics(), expected, atol=1e-6
    )
    assert load_run_options(sample) == ({}, True, "30d")
