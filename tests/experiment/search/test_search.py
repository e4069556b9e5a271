"""Hyperparameter search and selection on the validation set."""

import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import run_cli, write_config

import cofipoints
from cofipoints.api import experiments
from cofipoints.experiment.execution import trial_scheduler

GRID = {"poprank": {}, "bpr": {"reg": [0.01, 0.1], "iterations": [100, 2000]}}
RESULT_DIRECTORY = Path("results/c")
PEAK_METHOD_SOURCE = """
import numpy as np
import cofipoints

class Params(cofipoints.Settings):
    epochs: int = 1

class Peak(cofipoints.Method):
    Params, schedule = Params, "epochs"
    def advance(self, until, tick):
        assert until <= 10
        self.sign = 1 if until == 6 else -1
    def ranker(self):
        scores = self.sign * self.train.item_degrees
        return cofipoints.Scores(lambda users: np.tile(scores, (len(users), 1)))
"""


def load_choices(directory=RESULT_DIRECTORY):
    return json.loads((directory / "chosen.json").read_text())["choices"]


@pytest.mark.parametrize("per_copy", [False, True])
def test_tune_selects_best_validation_score(per_copy):
    grid = {"bpr": {"reg": [0.009, 0.01, 0.011, 0.012], "iterations": [100, 5000]}}
    trials = cofipoints.tune(write_config(grid, search={"per_copy": per_copy}))
    scores = trials.pivot(index="setting", columns="copy", values="validation")
    expected = list(scores.idxmax()) if per_copy else [scores.mean(axis=1).idxmax()] * 3
    assert scores.shape == (8, 3)
    assert [
        f"reg={params['reg']} iterations={params['iterations']}"
        for params in load_choices()["bpr"]["settings"]
    ] == expected
    assert "iterations" in load_choices()["bpr"]["edges"]


def test_search_is_independent_of_test_set():
    run_cli("split", "demo", "--out", ".")
    files = {part: f"copy1-{part}" for part in ("train", "valid", "test")}
    config = write_config(GRID, data={"splits": [files]})
    run_cli("run", config, "--out", "a")
    Path("copy1-test").write_text("".join(Path("copy1-test").read_text().splitlines(True)[::7]))
    run_cli("run", config, "--out", "b")
    assert load_choices(Path("a")) == load_choices(Path("b"))
    assert Path("a/summary.csv").read_text() != Path("b/summary.csv").read_text()


def test_tune_shares_checkpoints_and_trains_only_new_points(pop_executed_trials):
    run_cli("tune", write_config(GRID))
    assert [trial.checkpoints for trial in pop_executed_trials()] == [(100, 2000)] * 6
    assert "12 planned, 12 done (12 from the store), 0 failed" in run_cli("tune", "c.yaml").stderr
    assert not pop_executed_trials()
    run_cli("tune", write_config({"bpr": {"reg": [0.01, 0.1, 1], "iterations": [100, 2000]}}))
    assert [trial.params["reg"] for trial in pop_executed_trials()] == [1] * 3
    run_cli("tune", "c.yaml", "--fresh")
    assert len(pop_executed_trials()) == 9
    assert (RESULT_DIRECTORY / ".store/.gitignore").read_text() == "*\n"


def test_bundled_choices_apply_only_to_same_data_and_grid(pop_executed_trials):
    run_cli("tune", write_config(GRID), "--out", "tuned")
    Path("chosen").mkdir()
    Path("tuned/chosen.json").rename("chosen/c.json")
    pop_executed_trials()
    run_cli("run", "c.yaml")
    assert [trial.per_user_metric for trial in pop_executed_trials()] == ["ndcg@5"] * 6
    for changed_keys in (
        {"split": {"seed": 1}},
        {"methods": {"bpr": {"reg": [0.01, 0.2], "iterations": 100}}},
    ):
        run_cli("run", write_config(**{"methods": GRID} | changed_keys))
        assert None in [trial.per_user_metric for trial in pop_executed_trials()]


def test_custom_method_is_retuned_after_source_change(write_custom_method):
    config = write_config({"poprank": {}, "custom:Custom": {"power": [-1, 1]}})
    for sign, power in [(1, 1), (-1, -1)]:
        write_custom_method(sign)
        summary = cofipoints.run(config).set_index(["method", "metric"])["mean"]
        assert load_choices()["custom:Custom"]["settings"][0] == {"power": power}
        assert list(summary["custom:Custom"]) == list(summary["poprank"])
    assert "| Custom |" in (RESULT_DIRECTORY / "table.md").read_text()


def test_failed_trials_are_recorded_and_never_selected(write_custom_method):
    write_custom_method(1)
    config = write_config(
        {"mf": {"learning_rate": [5, 0.01], "iterations": 100}, "custom:Custom": {"power": [13, 1]}}
    )
    assert "12 planned, 6 done (0 from the store), 6 failed" in run_cli("run", config).stderr
    errors = pd.read_csv(RESULT_DIRECTORY / "trials.csv")["error"].dropna()
    assert (
        errors.str.contains("diverged").sum()
        == errors.str.contains("ValueError: unsupported power").sum()
        == 3
    )
    assert load_choices()["mf"]["settings"][0]["learning_rate"] == 0.01
    assert "(9 from the store)" in run_cli("tune", config).stderr  # only divergence is not retried


def test_run_repeats_search_after_implementation_version_change(pop_executed_trials, monkeypatch):
    run_cli("run", write_config(GRID))
    trial_count = len(pop_executed_trials())
    monkeypatch.setattr(cofipoints.Method, "implementation_version", 99)
    run_cli("run", "c.yaml")
    assert len(pop_executed_trials()) == trial_count


@pytest.mark.parametrize("kind", ["random", "tpe"])
def test_sampled_search_is_reproducible_and_resumable(kind, pop_executed_trials):
    space = {
        "reg": {"low": 1e-3, "high": 1, "log": True},
        "factors": {"low": 15, "high": 22},
        "learning_rate": [0.05, 0.1],
        "iterations": [50, 200],
    }

    def run_search(trial_count, **options):
        config = write_config(
            {"bpr": space},
            search={"kind": kind, "trials": trial_count},
            split={"copies": 1},
            seed=options.pop("seed", 0),
        )
        return cofipoints.tune(config, **options).drop(columns="seconds")

    expected = run_search(18, jobs=1, out="a")
    assert len(expected) == expected["setting"].nunique() == 36
    run_search(12, jobs=2, out="b")
    pop_executed_trials()
    assert experiments.dry_run("c.yaml", False, out="b")["runs"][0] == 0
    Path("c.yaml").write_text(Path("c.yaml").read_text().replace("trials: 12", "trials: 20"))
    assert experiments.dry_run("c.yaml", False, out="b")["runs"][0] == 8
    pd.testing.assert_frame_equal(run_search(18, jobs=3, out="b"), expected)
    assert len(pop_executed_trials()) == 6
    assert not run_search(18, out="d", seed=1).equals(expected)


def test_dry_run_counts_missing_trials_and_writes_nothing(pop_executed_trials):
    assert "12 runs; roughly" in run_cli("run", write_config(GRID), "--dry-run").stdout
    assert not pop_executed_trials() and not RESULT_DIRECTORY.exists()
    run_cli("tune", "c.yaml")
    assert "\n0 runs" in run_cli("tune", "c.yaml", "--dry-run").stdout


def test_early_stopping_selects_best_iteration_count_and_stops(pop_executed_trials):
    Path("peak.py").write_text(PEAK_METHOD_SOURCE)
    config = write_config({"peak:Peak": {"epochs": 40}, "poprank": {}}, search={"patience": 2})
    cofipoints.run(config)
    choice = load_choices()["peak:Peak"]
    assert [iteration_count for iteration_count, _ in choice["curve"]] == [2, 4, 6, 8, 10]
    assert choice["settings"] == [{"epochs": 6}] * 3 and not choice["edges"]
    test_trials = [
        trial
        for trial in pop_executed_trials()
        if trial.per_user_metric and trial.method != "poprank"
    ]
    assert [(trial.checkpoints, trial.evaluation_steps) for trial in test_trials] == [
        ((6,), ())
    ] * 3
    cofipoints.run(write_config({"peak:Peak": {"epochs": [1, 6]}}, search={"patience": 2}))
    assert load_choices()["peak:Peak"]["edges"] == ["epochs"]
    assert [iteration_count for iteration_count, _ in load_choices()["peak:Peak"]["curve"]] == [
        1,
        6,
    ]


def test_run_shows_traceback_of_custom_method(write_custom_method):
    write_custom_method(1)
    errors = run_cli("run", write_config({"custom:Custom": {"power": 13}}), code=1).stderr
    assert 'custom.py", line' in errors and 'raise ValueError("unsupported power")' in errors


def test_memory_estimate_includes_top_k_arrays(monkeypatch):
    sizes = []
    monkeypatch.setattr(trial_scheduler, "require_memory", lambda _, size: sizes.append(size))
    for k in (1, 1000):
        experiments.dry_run(write_config({"poprank": {}}, k=k), True)
    assert sizes[-1] - sizes[0] > 390 * 999 * 8  # an item and a score for each rank
