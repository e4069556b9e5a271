"""Properties of every split strategy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cofipoints import CofiError, Events
from cofipoints.data.id_mapping import EncodedColumn
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.splitter import Splitter

SECOND, CUTOFF_SECONDS = 10**9, 30
SPLIT_CONFIGS = {
    "random": {},
    "random, with a validation fraction": {"test": 0.2, "valid": 0.2},
    "leave one out": {"test": "leave-one-out"},
    "latest": {"by": "time", "test": 0.3},
    "latest, with a validation fraction": {"by": "time", "test": 0.3, "valid": 0.2},
    "each user's latest": {"by": "time", "test": "leave-one-out"},
    "cutoff": {"at": CUTOFF_SECONDS},
    "cutoff, with a k-core filter": {"at": CUTOFF_SECONDS, "min_item_pairs": 2},
    "held-out users": {"users": 0.3},
    "held-out users' latest": {"users": 0.3, "by": "time", "test": "leave-one-out"},
    "predefined": None,
}
all_strategies = pytest.mark.parametrize("name", SPLIT_CONFIGS)
with_and_without_repeats = pytest.mark.parametrize("repeats", [False, True])
temporal_strategies = pytest.mark.parametrize(
    "name", [name for name, config in SPLIT_CONFIGS.items() if SplitConfig(**config or {}).is_timed]
)
seeds = st.integers(0, 10**6)


def generate_frame(seed):
    """Return events with repeats and tied timestamps. A unique weight identifies each event."""
    rng = np.random.default_rng(seed)
    size = rng.integers(120, 200)
    columns = {"user": (12, 1), "item": (25, 2), "time": (40, SECOND)}
    values = {name: rng.integers(high, size=size) * step for name, (high, step) in columns.items()}
    return pd.DataFrame(values | {"weight": np.arange(1.0, size + 1), "item": values["item"] + 10})


def build_events(frame):
    users, items = (EncodedColumn(*pd.factorize(frame[role])) for role in ("user", "item"))
    return Events.from_columns(users, items, frame["time"].to_numpy(), frame["weight"].to_numpy())


def build_split(frame, name, repeats, refit=True):
    splitter = Splitter(SplitConfig(**SPLIT_CONFIGS[name] or {}), repeats, refit)
    try:
        if SPLIT_CONFIGS[name] is None:
            is_test = (frame["weight"] if repeats else frame["user"] + frame["item"] // 2) % 4 == 0
            parts = {"train": build_events(frame[~is_test]), "test": build_events(frame[is_test])}
            return splitter.split_predefined(parts, 0)
        return next(splitter.generate_splits(build_events(frame)))
    except CofiError:
        assume(False)


def select_rows(frame, part):
    return (
        frame.iloc[:0]
        if part is None
        else frame.iloc[part.pairs.event_columns.weights.astype(int) - 1]
    )


def get_pairs(frame):
    return set(zip(frame["user"], frame["item"], strict=True))


@all_strategies
@with_and_without_repeats
@settings(max_examples=8)
@given(seeds, st.booleans())
def test_split_keeps_targets_out_of_training_and_history(name, repeats, seed, refit):
    frame = generate_frame(seed)
    split = build_split(frame, name, repeats, refit)
    for holdout in (split.test, split.valid):
        train, history, targets = (
            select_rows(frame, part) for part in (holdout.train, holdout.history, holdout.targets)
        )
        assert get_pairs(targets) == get_pairs(holdout.targets.to_frame())
        known = pd.concat([train, history])
        assert not set(known.index) & set(targets.index)
        task = holdout.build_task(repeats=repeats, skips_cold_users=False)
        assert not task.exclude.contains_pairs(task.targets.users, task.targets.items).any()
        if repeats:
            assert not len(task.exclude)
        else:
            assert not get_pairs(known) & get_pairs(targets)
            assert task.exclude.digest == task.history.digest
        if len(history):
            assert not set(train["user"]) & set(targets["user"]) and (task.users == -1).all()
        is_timed = SPLIT_CONFIGS[name] is None or SplitConfig(**SPLIT_CONFIGS[name]).is_timed
        assert (task.train.times is not None) == is_timed
    validation_parts = [split.valid.train, split.valid.history, split.valid.targets]
    in_validation = pd.concat(select_rows(frame, part) for part in validation_parts)
    assert not set(in_validation.index) & set(select_rows(frame, split.test.targets).index)


@temporal_strategies
@with_and_without_repeats
@settings(max_examples=8)
@given(seeds)
def test_temporal_split_uses_no_event_after_targets(name, repeats, seed):
    frame = generate_frame(seed)
    split = build_split(frame, name, repeats)
    for holdout in (split.test, split.valid):
        known, targets = (
            select_rows(frame, holdout.history or holdout.train),
            select_rows(frame, holdout.targets),
        )
        if holdout.horizon == "cutoff":
            assert known["time"].max() <= targets["time"].min()
        else:
            first_target_times = known["user"].map(targets.groupby("user")["time"].min())
            assert holdout.horizon == "next" and not (known["time"] > first_target_times).any()


@all_strategies
@with_and_without_repeats
@settings(max_examples=8)
@given(seeds)
def test_validation_task_is_independent_of_test_pairs(name, repeats, seed):
    frame = generate_frame(seed)
    if repeats and "at" not in (
        SPLIT_CONFIGS[name] or {}
    ):  # a changed repeat would move other events
        frame = frame.drop_duplicates(["user", "item"], ignore_index=True)
        frame["weight"] = frame.index + 1.0
    split = build_split(frame, name, repeats)
    changed = frame.copy()
    # Item IDs are even, so each target becomes a new pair with the same index in sorted order.
    changed.loc[select_rows(frame, split.test.targets).index, "item"] += 1
    if "at" in (SPLIT_CONFIGS[name] or {}):
        changed.loc[frame["time"] >= CUTOFF_SECONDS * SECOND, "time"] += 1000 * SECOND
    changed_split = build_split(changed, name, repeats)
    assert changed_split.test.targets.digest != split.test.targets.digest
    before, after = (
        candidate.valid.build_task(repeats=repeats, skips_cold_users=False)
        for candidate in (split, changed_split)
    )
    assert before.digest == after.digest


@with_and_without_repeats
@settings(max_examples=15)
@given(seeds)
def test_cutoff_split_holds_out_all_later_events(repeats, seed):
    frame = generate_frame(seed)
    before, after = (
        frame[frame["time"] < CUTOFF_SECONDS * SECOND],
        frame[frame["time"] >= CUTOFF_SECONDS * SECOND],
    )
    (split,) = Splitter(SplitConfig(at=CUTOFF_SECONDS), repeats, refit=True).generate_splits(
        build_events(frame)
    )
    assert set(select_rows(frame, split.test.train).index) == set(before.index)
    assert get_pairs(split.test.targets.to_frame()) == get_pairs(after) - (
        set() if repeats else get_pairs(before)
    )


@settings(max_examples=15)
@given(seeds)
def test_user_split_holds_out_configured_fractions(seed):
    frame = generate_frame(seed).drop_duplicates(["user", "item"])
    config = SplitConfig(users=0.25, test=0.3)
    test = next(
        Splitter(config, refit=True, needs_validation=False).generate_splits(build_events(frame))
    ).test
    counts = test.targets.to_frame()["user"].value_counts()
    assert len(counts) == frame["user"].nunique() // 4
    for user, count in counts.items():
        assert count == max(1, (frame["user"] == user).sum() * 3 // 10)
    assert len(test.train) + len(test.history) + len(test.targets) == len(frame)


def test_cutoff_split_rejects_cutoff_outside_time_range():
    with pytest.raises(CofiError, match=r"2020-01-01 must be after .* of the data, 1970-01-01"):
        next(
            Splitter(SplitConfig(at="2020-01-01")).generate_splits(build_events(generate_frame(0)))
        )


@pytest.mark.parametrize(
    "name", [name for name, config in SPLIT_CONFIGS.items() if config is not None]
)
@with_and_without_repeats
def test_split_of_few_events_has_nonempty_parts_or_raises(name, repeats):
    error_count = 0
    for size in range(1, 14):
        splitter = Splitter(SplitConfig(**SPLIT_CONFIGS[name]), repeats)
        try:
            split = next(splitter.generate_splits(build_events(generate_frame(size)[:size])))
        except CofiError:
            error_count += 1
        else:
            assert all(len(part) for part in split.get_parts().values())
    assert error_count
