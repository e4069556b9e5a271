"""`Splitter`, and splits through the commands `run` and `split`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error, write_config
from hypothesis import given, settings
from hypothesis import strategies as st

import cofipoints
from cofipoints import CofiError, read
from cofipoints.datasets.synthetic import timed_log
from cofipoints.experiment.results.storage import Results
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.split_units import filter_k_core
from cofipoints.splitting.splitter import Splitter

event_rows = st.lists(
    st.tuples(st.integers(0, 6), st.integers(0, 30), st.integers(0, 40)),
    min_size=60,
    max_size=150,
    unique_by=lambda row: row[:2],
)


def build_events(rows):
    return read(pd.DataFrame(rows, columns=["user", "item", "timestamp"]), timed=True)


def get_pairs(part):
    return set(map(tuple, part.to_frame().to_numpy()))


def split_into_parts(rows, **config):
    split = next(Splitter(SplitConfig(**config)).generate_splits(build_events(rows)))
    return [get_pairs(part) for part in split.get_parts().values()]


@settings(max_examples=20)
@given(
    event_rows, st.sampled_from([0.5, 0.2]), st.sampled_from(["random", "time"]), st.integers(0, 9)
)
def test_split_partitions_pairs_independently_of_row_order(rows, fraction, by, seed):
    train, valid, test = split_into_parts(rows, test=fraction, by=by, seed=seed)
    assert train | valid | test == {row[:2] for row in rows}
    assert len(train) + len(valid) + len(test) == len(rows)
    test_counts = [len(rows) // round(1 / fraction)]
    if by == "time":  # the nearest counts that a cutoff between two timestamps gives
        times = np.array([row[2] for row in rows])
        possible = np.array([(times >= cutoff).sum() for cutoff in np.unique(times)[1:]])
        errors = np.abs(possible - test_counts[0])
        test_counts = possible[errors == errors.min()]
    assert len(test) in test_counts
    assert sorted(user for user, _ in valid) == sorted({user for user, _ in train | valid})
    assert split_into_parts(rows[::-1] + rows[:5], test=fraction, by=by, seed=seed) == [
        train,
        valid,
        test,
    ]


@settings(max_examples=20)
@given(event_rows)
def test_leave_one_out_holds_out_one_pair_of_each_user_with_at_least_two(rows):
    users = [row[0] for row in rows]
    _, _, test = split_into_parts(rows, test="leave-one-out")
    assert sorted(user for user, _ in test) == sorted({u for u in users if users.count(u) > 1})


def test_random_splits_are_distinct_and_uniform():
    rows = [(user, item, 0) for user in range(2) for item in range(10)]
    tests = [
        get_pairs(split.test.targets)
        for seed in range(15)
        for split in Splitter(SplitConfig(copies=15, seed=seed)).generate_splits(build_events(rows))
    ]
    assert len(set(map(frozenset, tests))) > 220
    assert all(0.38 < np.mean([row[:2] in test for test in tests]) < 0.62 for row in rows)


def test_filter_k_core_iterates_until_minimums_hold():
    core = [(user, item, 0) for user in (1, 2) for item in (1, 2)]
    data, config = (
        build_events([*core, (3, 2, 0), (3, 3, 0), (4, 3, 0)]),
        SplitConfig(min_user_pairs=2, min_item_pairs=2),
    )
    assert filter_k_core(data, config).to_frame().to_numpy().tolist() == [
        list(row[:2]) for row in core
    ]
    with pytest.raises(CofiError, match="no user-item pair is left with min_user_pairs: 3"):
        filter_k_core(data, SplitConfig(min_user_pairs=3))


def test_split_rejects_too_few_interactions():
    with pytest.raises(CofiError, match="leaves 0 training pairs"):
        split_into_parts([(user, 1, 0) for user in range(10)])


@pytest.mark.parametrize("prefix", ["", 'a "b", '])
def test_run_on_exported_splits_gives_identical_results(clustered_interactions, prefix):
    (prefix + pd.concat(clustered_interactions).astype(str)).to_csv("all.csv", index=False)
    methods = {"bpr": {"iterations": [100, 2000]}}
    run_cli(
        "split", generated := write_config(methods, "generated", {"path": "all.csv"}), "--out", "s"
    )
    files = [{part: f"s/copy{n}-{part}" for part in ("train", "valid", "test")} for n in (1, 2, 3)]
    for config in (generated, write_config(methods, "predefined", {"splits": files})):
        run_cli("run", config)
    generated, predefined = (
        pd.read_csv(f"results/{name}/summary.csv").iloc[:, 1:]
        for name in ("generated", "predefined")
    )
    pd.testing.assert_frame_equal(generated, predefined)


def test_run_rejects_overlapping_predefined_parts(tmp_path):
    for name, text in {"a": "1 1\n7 8\n", "b": "1 2\n", "c": "7 8\n1 3\n"}.items():
        (tmp_path / name).write_text(text)
    config = write_config(
        {"poprank": {}}, data={"splits": [{"train": "a", "valid": "b", "test": "c"}]}
    )
    assert "a and c share 1 of their pairs, such as user 7, item 8" in run_cli_expecting_error(
        "run", config
    )


@pytest.mark.parametrize(("reg", "valid"), [(30, 0), ([30, 1e9], 300)])
def test_run_without_validation_file_trains_on_whole_training_file(
    clustered_interactions, reg, valid
):
    for name, part in zip(("train", "test"), clustered_interactions, strict=True):
        part.to_csv(name, index=False)
    data = {"splits": [{"train": "train", "test": "test"}]}
    summary = cofipoints.run(write_config({"ease": {"reg": reg}}, data=data))
    run = Results.from_directory(Path("results/c")).run
    model = cofipoints.fit("train", "ease", **run.rows["ease"].settings[0])
    assert list(summary["mean"]) == pytest.approx(list(model.evaluate("test").values()))
    assert (run.sizes.train, run.sizes.valid) == (len(clustered_interactions[0]), valid)


def test_split_command_holds_out_validation_fraction(clicks):
    config = write_config({"poprank": {}}, data={"path": clicks.name}, split={"valid": 0.1})
    run_cli("split", config, "--out", "s")
    sizes = [len(read(f"s/copy1-{part}")) for part in ("train", "valid", "test")]
    assert sizes == [1755, 195, 1950]


def test_run_with_repeats_and_cold_users_matches_hand_computed_values():
    Path("train").write_text("user,item\nu1,a\nu2,a\nu2,b\n")
    Path("test").write_text("user,item\nu1,a\nu2,b\nu9,a\n")
    data = {"splits": [{"train": "train", "test": "test"}]}
    for cold_users, expected in {"popular": 2 / 3, "skip": 1 / 2}.items():
        keys = {"repeats": True, "cold_users": cold_users, "k": 1, "metrics": "hr"}
        config = write_config({"poprank": {}}, data=data, **keys)
        assert cofipoints.run(config)["mean"][0] == pytest.approx(expected)
    assert "1 others have no history" in Results.from_directory(Path("results/c")).run.cold


def test_run_evaluates_held_out_users_from_their_history(clicks):
    split = {"users": 0.2, "test": 0.3, "copies": 1}
    config = write_config({"ease": {"reg": 30}}, data={"path": clicks.name}, split=split)
    run_cli("split", config, "--out", ".")
    recommendations = cofipoints.fit("copy1-train", "ease", reg=30).recommend(
        history="copy1-history", k=5
    )
    hits = get_pairs(read("copy1-test")) & set(
        zip(recommendations["user"], recommendations["item"], strict=True)
    )
    assert len(hits) > 100
    assert cofipoints.run(config)["mean"][0] == pytest.approx(len(hits) / len(recommendations))


def test_split_command_protects_inputs_and_deletes_stale_parts(clicks):
    run_cli("split", "demo", "--out", ".")
    before = Path("copy1-train").read_bytes()
    config = write_config({"poprank": {}}, data={"path": "copy1-train"})
    assert "is the input" in run_cli_expecting_error("split", config, "--out", ".")
    assert Path("copy1-train").read_bytes() == before
    run_cli("split", write_config({"poprank": {}}, split={"users": 0.2}), "--out", ".")
    assert Path("copy1-history").exists() and not Path("copy1-valid").exists()
    clicks.replace("copy2-test")
    assert "not a file that this command wrote" in run_cli_expecting_error(
        "split", "demo", "--out", "."
    )


def test_split_command_rejects_foreign_and_edited_files():
    foreign_files = {"copy1-train": "1 2\n", "copy1-test": "1 3\n"}
    for name, text in foreign_files.items():
        Path(name).write_text(text)
    assert "copy1-train exists" in run_cli_expecting_error("split", "demo", "--out", ".")
    assert {path.name: path.read_text() for path in Path().iterdir()} == foreign_files

    run_cli("split", "demo", "--out", "edited")
    with Path("edited/copy2-valid").open("a") as file:
        file.write("1 2\n")
    assert "copy2-valid exists" in run_cli_expecting_error("split", "demo", "--out", "edited")
    Path("edited/copy2-train").replace("edited/copy2-valid")
    assert "copy2-valid exists" in run_cli_expecting_error("split", "demo", "--out", "edited")


def test_split_command_replaces_parts_left_by_earlier_run_with_more_copies():
    run_cli("split", "demo", "--out", ".")
    before = Path("copy3-train").read_bytes()
    run_cli("split", write_config({"poprank": {}}, split={"copies": 1}), "--out", ".")
    run_cli("split", write_config({"poprank": {}}, split={"seed": 1}), "--out", ".")
    assert Path("copy3-train").read_bytes() != before


def test_split_command_restores_missing_manifest_for_identical_files():
    run_cli("split", "demo", "--out", ".")
    before = Path("copy1-train").read_bytes()
    Path(".cofi-manifest.json").unlink()
    run_cli("split", "demo", "--out", ".")
    run_cli("split", write_config({"poprank": {}}, split={"seed": 1}), "--out", ".")
    assert Path("copy1-train").read_bytes() != before


@pytest.mark.parametrize(
    ("reg", "refit", "expected"),
    [(30, None, (3600, 0)), ([30, 99], None, (3600, 300)), (30, False, (3300, 300))],
)
def test_temporal_split_refits_on_validation_set_by_default(
    clustered_interactions, reg, refit, expected
):
    frame = pd.concat(clustered_interactions, ignore_index=True)
    frame.assign(timestamp=frame.index).to_csv("events.csv", index=False)
    split = {"by": "time", "test": "leave-one-out", "copies": 1, "refit": refit}
    cofipoints.run(write_config({"ease": {"reg": reg}}, data={"path": "events.csv"}, split=split))
    actual = Results.from_directory(Path("results/c")).run.sizes
    assert (actual.train, actual.valid) == expected


def test_predefined_split_has_timestamps_only_with_time_option():
    frame = timed_log(60, 40)
    frame.to_csv("events.csv", index=False)
    for name, part in frame.groupby(np.where(frame["time"] < "2025-10-01", "train", "test")):
        part.to_csv(name, index=False)
    methods, files = {"recent-popular": {}}, {"splits": [{"train": "train", "test": "test"}]}
    at_cutoff, predefined = (
        cofipoints.run(write_config(methods, repeats=True, **keys))["mean"]
        for keys in (
            {"data": {"path": "events.csv"}, "split": {"at": "2025-10-01"}},
            {"data": files | {"time": "time"}},
        )
    )
    assert at_cutoff.equals(predefined)
    untimed = write_config(methods, data=files, repeats=True)
    assert "needs times" in run_cli("run", untimed, code=1).stderr
