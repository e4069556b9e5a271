"""The prediction horizon, the hold-outs inside `fit`, and the splits that set a horizon."""

import io
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error, write_config
from hypothesis import given
from hypothesis import strategies as st

import cofipoints
from cofipoints.data.pairs import Pairs
from cofipoints.models.blend.method import CofiBlend
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.splitting.internal_splits import InternalSplitter
from cofipoints.splitting.masks import count_later_baskets
from cofipoints.splitting.time_distribution import TimeDistribution

SHORT_TRAINING = {"factors": 14, "iterations": 300, "reg": 0.01}
ORDERS = cofipoints.timed_log(150, 60).assign(time=lambda frame: frame["time"].dt.floor("7D"))
event_rows = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 30)), min_size=1, max_size=200
)


def build_pairs(rows):
    users, items, seconds = np.transpose(rows)
    users, items = (np.unique(ids, return_inverse=True)[1] for ids in (users, items))
    times = (1_700_000_000 + seconds) * 10**9
    return Pairs.from_indices(users, items, (users.max() + 1, items.max() + 1), times)


def create_splitter(frame):
    return InternalSplitter(cofipoints.read(frame).pairs, PredictionSetting(repeats=True), seed=0)


@given(event_rows)
def test_count_later_baskets_matches_dense_rank(rows):
    pairs = build_pairs(rows)
    users, times = pairs.event_users, pairs.event_times
    expected = pd.Series(times).groupby(users).rank("dense", ascending=False) - 1
    assert list(count_later_baskets(users, times)) == list(expected)


@given(event_rows, st.booleans(), st.sampled_from(["cutoff", "next", "5s", None, "untimed"]))
def test_internal_holdouts_leak_no_target_and_divide_no_basket(rows, repeats, horizon):
    is_timed = horizon != "untimed"
    train = build_pairs(rows).drop_unused_columns(times=is_timed, repeats=repeats)
    for task in InternalSplitter(
        train, PredictionSetting(repeats, horizon if is_timed else None), 0
    ).generate_tasks():
        targets = task.targets
        assert train.contains_pairs(
            task.user_ids[targets.users], task.item_ids[targets.items]
        ).all()
        assert task.train.counts.sum() + targets.counts.sum() <= train.counts.sum()
        assert not task.is_cold.any()
        assert repeats or not task.history.contains_pairs(targets.users, targets.items).any()
        for row in np.arange(len(task.users))[:, None] if is_timed else ():
            target_times = targets.select_rows(row).event_times
            assert task.history.select_rows(row).times.max() < target_times.min()
            assert horizon != "next" or np.ptp(target_times) == 0
        if horizon in ("cutoff", "5s"):
            assert task.train.times.max() < targets.event_times.min()
            assert horizon == "cutoff" or np.ptp(targets.event_times) < 5e9


def test_default_horizon_follows_whether_users_return():
    assert create_splitter(ORDERS).horizon.cutoff_weight == 1
    order_numbers = ORDERS.groupby("user").cumcount().rename("order_number")
    assert create_splitter(ORDERS[["user", "item"]].join(order_numbers)).horizon.cutoff_weight < 0.1


def test_default_horizon_changes_gradually_as_days_are_added():
    """Each user is active for 60 days, so the fraction of active users falls as the data grows."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(9000), 8)
    days = users / 10 + rng.uniform(0, 60, len(users))
    events = pd.DataFrame({"user": users, "item": rng.integers(50, size=len(users))})
    events["time"] = pd.to_datetime(days, unit="D", origin="2024-01-01")
    weights = {
        day: [create_splitter(events[days < end]).horizon.cutoff_weight for end in (day, day + 1)]
        for day in range(100, 900, 50)
    }
    assert weights[100][0] == 1 and weights[850][0] < 0.1
    assert max(abs(after - before) for before, after in weights.values()) < 0.1


@pytest.mark.parametrize("outlier_count", [1, 150])
def test_time_distribution_ignores_future_outliers(outlier_count):
    outliers = ORDERS[:outlier_count].assign(time=pd.Timestamp("2052-01-01"))
    distribution = TimeDistribution(cofipoints.read(pd.concat([ORDERS, outliers])).pairs)
    assert distribution.end == ORDERS["time"].max().value


@pytest.mark.slow
@pytest.mark.parametrize("anomaly", ["future row", "bot"])
def test_fit_accuracy_is_robust_to_future_row_and_bot(anomaly):
    events = cofipoints.timed_log()
    is_train = events["time"] < "2025-12-01"
    bot_times = pd.date_range("2025-11-20", periods=3000, freq="s")
    extra_rows = {
        "future row": events[:1].assign(time=pd.Timestamp("2052-01-01")),
        "bot": pd.DataFrame({"user": 999, "item": 1001, "time": bot_times, "quantity": 1}),
    }[anomaly]
    ndcg = []
    for train in (events[is_train], pd.concat([events[is_train], extra_rows])):
        train.to_csv("train.csv", index=False)
        settings = [f"--set={key}={value}" for key, value in SHORT_TRAINING.items()]
        run_cli("fit", "train.csv", "--repeats", "--out", "m.npz", *settings)
        recommended = pd.read_csv(io.StringIO(run_cli("recommend", "m.npz").stdout))
        metrics = cofipoints.evaluate(recommended, train, events[~is_train], 10, repeats=True)
        ndcg.append(metrics["ndcg@10"])
    assert ndcg[1] > 0.97 * ndcg[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "horizon"),
    [
        ({"at": "2025-11-01", "horizon": "30d"}, "30d"),
        ({"at": "2025-11-01"}, "cutoff"),
        ({"by": "time", "test": "last-basket"}, "next"),
    ],
)
def test_fit_and_run_train_identical_blends(split, horizon, monkeypatch):
    returns = ORDERS[::9].assign(quantity=-1, time=lambda frame: frame["time"] + timedelta(20))
    events = pd.concat([ORDERS, returns])
    events.to_csv("all.csv", index=False)
    last_times = events["user"].map(ORDERS.groupby("user")["time"].max())
    events[events["time"] < split.get("at", last_times)].to_csv("train.csv", index=False)
    rankers, get_ranker = [], CofiBlend.ranker
    monkeypatch.setattr(
        CofiBlend, "ranker", lambda self: rankers.append(get_ranker(self)) or rankers[-1]
    )
    config = write_config(
        {"cofi-blend": SHORT_TRAINING}, data={"path": "all.csv"}, split=split, repeats=True
    )
    run_cli("run", config)
    run_cli("fit", "train.csv", "--from", "results/c", "--out", "m.npz")
    model = cofipoints.load("m.npz")
    assert model.horizon == horizon and model.holdout_ndcg and len(rankers) == 2
    np.testing.assert_equal(model.ranker.to_arrays(), rankers[0].to_arrays())


@pytest.mark.parametrize("horizon", ["14d", "2 Weeks", "336h", timedelta(days=14)])
def test_fit_normalizes_horizon_and_assesses_against_baselines(horizon):
    model = cofipoints.fit(ORDERS, "item-knn", repeats=True, horizon=horizon, assess=True)
    assert model.horizon == "14d" and "horizon: the 14d after" in model.notes[-1]
    assert list(model.holdout_ndcg) == ["item-knn", "poprank", "recent-popular", "own-frequent"]


@pytest.mark.parametrize("horizon", ["30", "1m", "0d", "-3d", "soon", "9" * 400 + "d"])
def test_fit_rejects_invalid_horizon(horizon):
    with pytest.raises(cofipoints.CofiError, match="horizon: should be next, cutoff or a duration"):
        cofipoints.fit(ORDERS, horizon=horizon)


def test_fit_rejects_horizon_without_timestamps(clicks):
    assert "needs timestamps" in run_cli_expecting_error(
        "fit", clicks, "--horizon", "next", "--out", "m.npz"
    )


def test_split_by_time_fraction_cuts_between_timestamps():
    rows = [
        "1,1,2024-01-01",
        "2,2,2024-01-01",
        *(f"{user},{item},2024-02-01" for user in (1, 2) for item in (3, 4, 5)),
    ]
    Path("tied.csv").write_text("\n".join(["user,item,timestamp", *rows]))
    split = {"by": "time", "test": 0.25}
    run_cli(
        "split", write_config({"poprank": {}}, data={"path": "tied.csv"}, split=split), "--out", "s"
    )
    assert Path("s/copy1-train").read_text().split() == ["1", "1", "2", "2"]
    assert len(Path("s/copy1-test").read_text().splitlines()) == 6


@pytest.mark.parametrize(
    ("test", "run_count"), [(0.2, 1), ("last-basket", 1), ("leave-one-out", 3)]
)
def test_run_repeats_only_random_time_splits_and_states_overlap(test, run_count):
    ORDERS.to_csv("all.csv", index=False)
    split = {"by": "time", "test": test}
    output = run_cli(
        "run", write_config({"poprank": {}}, data={"path": "all.csv"}, split=split)
    ).stdout
    assert pd.read_csv("results/c/copies.csv")["copy"].max() == run_count
    assert ("±" in output) == (run_count > 1)
    protocol = Path("results/c/table.md").read_text()
    assert ("later than other users" in protocol) == (test != 0.2)


def test_fit_reports_shortened_horizon():
    note = cofipoints.fit(ORDERS, "poprank", horizon="730d", assess=True).notes[-1]
    assert "730d" not in note and "the longest that the data allows" in note


def test_sequence_numbers_reject_duration_and_get_last_basket_config():
    order_numbers = (ORDERS.groupby("user").cumcount() // 3).rename("order_number")
    ORDERS[["user", "item"]].join(order_numbers).to_csv("orders.csv", index=False)
    fit = "fit", "orders.csv", "--out", "m.npz", "--horizon", "30d"
    assert "sequence numbers; give next" in run_cli_expecting_error(*fit)
    run_cli("init", "orders.csv")
    run_cli("run", "orders.yaml", "--methods", "own-frequent")
    assert "last basket" in Path("results/orders/table.md").read_text()


def test_run_states_truncated_test_period_and_rejects_too_long_validation_period():
    ORDERS.to_csv("all.csv", index=False)
    keys = {"data": {"path": "all.csv"}, "split": {"at": "2025-12-15", "horizon": "400d"}}
    run_cli("run", write_config({"poprank": {}}, **keys))
    assert "the data covers 10.0 days" in Path("results/c/table.md").read_text()
    run_cli("fit", "all.csv", "--from", "results/c", "--read", "time=none", "--out", "m.npz")
    assert cofipoints.load("m.npz").horizon is None
    config = write_config({"ease": {"reg": [1, 9]}}, **keys)
    assert "give split.valid" in run_cli_expecting_error("run", config)
