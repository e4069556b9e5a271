"""With `repeats`, an event that is in two parts of a predefined split is rejected."""

import pandas as pd
import pytest
from conftest import run_cli_expecting_error, write_config

import cofipoints
from cofipoints.errors import DataError

EVENTS = pd.DataFrame(
    [
        ("ann", "tea", "2024-01-01"),
        ("ann", "jam", "2024-01-02"),
        ("bob", "jam", "2024-01-03"),
        ("bob", "tea", "2024-01-04"),
        ("ann", "tea", "2024-02-01"),
        ("bob", "jam", "2024-02-02"),
    ],
    columns=["user", "item", "time"],
)
TRAIN, LEAKED_TRAIN, TEST = EVENTS[:4], EVENTS[:5], EVENTS[4:]
LISTS = TEST[["user", "item"]]
MESSAGE = "share 1 events with the same user, item and time, such as user ann, item tea at 2024-02"


def write_split_config(parts, **reader_options):
    for name, frame in parts.items():
        frame.to_csv(f"{name}.csv", index=False)
    data = {"splits": [{name: f"{name}.csv" for name in parts}], **reader_options}
    return write_config({"own-frequent": {}}, data=data, repeats=True, metrics=["recall"])


@pytest.mark.parametrize("reader_options", [{}, {"time": "time"}])
@pytest.mark.parametrize(
    ("parts", "leaked_part"),
    [
        ({"train": LEAKED_TRAIN, "test": TEST}, "train"),
        ({"train": TRAIN, "valid": EVENTS[4:5], "test": TEST}, "valid"),
    ],
)
def test_run_rejects_shared_event(parts, leaked_part, reader_options):
    error = run_cli_expecting_error("run", write_split_config(parts, **reader_options))
    assert f"{leaked_part}.csv and test.csv {MESSAGE}" in error


@pytest.mark.parametrize("reader_options", [{}, {"time": "time"}])
def test_run_accepts_repeated_pair_at_another_time(reader_options):
    config = write_split_config({"train": TRAIN, "test": TEST}, **reader_options)
    assert list(cofipoints.run(config)["mean"]) == [1]


def test_evaluate_rejects_shared_event():
    with pytest.raises(DataError, match=MESSAGE):
        cofipoints.evaluate(LISTS, LEAKED_TRAIN, TEST, repeats=True)


@pytest.mark.parametrize(("train", "test"), [(TRAIN, TEST), (LEAKED_TRAIN, LISTS)])
def test_evaluate_accepts_repeated_pair_without_equal_time(train, test):
    assert cofipoints.evaluate(LISTS, train, test, 1, ["recall"], repeats=True) == {"recall@1": 1}


def test_evaluate_command_rejects_shared_event():
    for name, frame in {"lists": LISTS, "train": LEAKED_TRAIN, "test": TEST}.items():
        frame.to_csv(f"{name}.csv", index=False)
    arguments = "--train", "train.csv", "--test", "test.csv", "--repeats"
    assert MESSAGE in run_cli_expecting_error("evaluate", "lists.csv", *arguments)


def test_saved_model_evaluate_rejects_shared_event():
    cofipoints.fit(LEAKED_TRAIN, "poprank", repeats=True).save("model.npz")
    model = cofipoints.load("model.npz")
    with pytest.raises(DataError, match=MESSAGE):
        model.evaluate(TEST)
    assert model.evaluate(EVENTS[5:], 2, ["recall"]) == {"recall@2": 1}
