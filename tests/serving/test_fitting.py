"""`fit`: the arguments that a method receives, messages, and hold-out scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error

import cofipoints
from cofipoints.api import fitting
from cofipoints.utils.system_limits import count_usable_cores


def make_spy_method(**attributes):
    """Return a method class with `attributes`, and the list of its fitted instances."""
    instances = []

    def build_ranker(self):
        instances.append(self)
        return cofipoints.Scores(lambda users: np.ones((len(users), self.train.item_count)))

    return type("Spy", (cofipoints.Method,), {"ranker": build_ranker, **attributes}), instances


@pytest.mark.parametrize(
    ("varies_with_threads", "threads", "expected"),
    [(False, None, count_usable_cores()), (True, None, 1), (True, 3, 3)],
)
def test_fit_uses_all_cores_unless_results_vary_with_threads(
    varies_with_threads, threads, expected, clustered_interactions
):
    method, instances = make_spy_method(varies_with_threads=varies_with_threads)
    cofipoints.fit(clustered_interactions[0], method, threads=threads, repeats=True)
    (instance,) = instances
    assert instance.threads == expected and instance.prediction_setting.repeats is True


def test_fit_reports_ignored_times_and_weights():
    cofipoints.timed_log().to_csv("events.csv", index=False)
    options = "--read", "weight=quantity", "--set", "iterations=10", "--no-assess"
    stderr = run_cli("fit", "events.csv", "--method", "bpr", *options, "--out", "m.npz").stderr
    assert "bpr ignores the times and the weights" in stderr and "old-out" not in stderr
    assert cofipoints.load("m.npz").seen.pairs.times is None


def test_fit_reports_holdout_ndcg_of_method_and_poprank(clicks):
    stderr = run_cli("fit", clicks, "--method", "ease", "--assess", "--out", "m.npz").stderr
    model = cofipoints.load("m.npz")
    ndcg = model.holdout_ndcg
    assert ndcg["ease"] > 0.5 and ndcg["poprank"] < 0.2
    assert f"is {ndcg['ease']:.4f}, against {ndcg['poprank']:.4f} for poprank" in model.notes[-1]
    assert model.notes[-1] == stderr.splitlines()[-2]
    assert cofipoints.fit(clicks, "poprank", assess=True).holdout_ndcg == {
        "poprank": ndcg["poprank"]
    }


@pytest.mark.parametrize("repeats", [False, True])
def test_fit_holdout_excludes_latest_tenth_of_events(repeats):
    (method, instances), events = make_spy_method(uses_times=True), cofipoints.timed_log()
    model = cofipoints.fit(events, method, repeats=repeats, assess=True)
    final_times, holdout_times = (
        np.sort(instance.train.event_columns.times) for instance in instances
    )
    assert len(final_times) == len(events) and 0.8 < len(holdout_times) / len(events) < 0.91
    assert (holdout_times == final_times[: len(holdout_times)]).all()
    assert "after the end of the data" in model.notes[0]


@pytest.mark.parametrize(("time_limit", "expected_fit_count"), [(np.inf, 2), (0, 1)])
def test_fit_assesses_automatically_only_below_time_limit(
    time_limit, expected_fit_count, clustered_interactions, monkeypatch
):
    monkeypatch.setattr(fitting, "_MAX_AUTO_ASSESS_SECONDS", time_limit)
    method, instances = make_spy_method()
    (note,) = cofipoints.fit(clustered_interactions[0], method, assess=None).notes
    assert len(instances) == expected_fit_count
    assert ("--assess" in note) == (expected_fit_count == 1)


def test_fit_returns_model_if_holdout_has_too_few_users():
    model = cofipoints.fit(pd.DataFrame({"user": [1], "item": [2]}), "ease", assess=True)
    assert "too few users" in model.notes[0]


@pytest.mark.parametrize("expression", ["1 / 0", "open('no-such-file')"])
def test_fit_prints_traceback_of_custom_method(expression, clicks, monkeypatch):
    monkeypatch.syspath_prepend(".")
    name = f"failing{len(expression)}"
    Path(f"{name}.py").write_text(
        f"import cofipoints\nclass Custom(cofipoints.Method):\n  def ranker(self):\n"
        f"    {expression}\n"
    )
    stderr = run_cli("fit", clicks, "--method", f"{name}:Custom", "--out", "m.npz", code=2).stderr
    assert f'{name}.py", line 4, in ranker' in stderr and expression in stderr


def test_fit_rejects_invalid_output_before_reading():
    assert "it is a directory" in run_cli_expecting_error("fit", "missing.csv", "--out", ".")


def test_fit_rejects_factors_of_wrong_shape(clustered_interactions):
    class SwappedFactorsMethod(cofipoints.Method):
        def ranker(self):
            return cofipoints.Factors(
                np.ones((64, 2)), np.ones((300, 2)), np.ones(64), np.ones(300)
            )

    with pytest.raises(cofipoints.CofiError, match="a Ranker for 300 users and 64 items"):
        cofipoints.fit(clustered_interactions[0], SwappedFactorsMethod)
