"""External recommendations with users and items that are unknown to training."""

from math import log2

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from conftest import run_cli, run_cli_expecting_error, write_config

import cofipoints
from cofipoints.errors import DataError

TREC_NAMES = {"precision": "P_4", "recall": "recall_4", "ndcg": "ndcg_cut_4", "hr": "success_4"}
SPLIT_FILES = {"splits": [{"train": "train.csv", "test": "test.csv"}]}


def parse_pairs(text):
    return pd.DataFrame([pair.split(":") for pair in text.split()], columns=["user", "item"])


def write_files(**texts):
    for name, text in texts.items():
        parse_pairs(text).to_csv(f"{name}.csv", index=False)


def sample_pairs(rng, users, item_count, items_per_user):
    rows = [(u, i) for u in users for i in rng.permutation(item_count)[:items_per_user]]
    return pd.DataFrame(rows, columns=["user", "item"])


@pytest.mark.parametrize("test_users", [range(20), range(10, 30), range(20, 40)])
def test_evaluate_with_unknown_users_and_items_matches_pytrec_eval(test_users):
    rng = np.random.default_rng(0)
    train = sample_pairs(rng, range(20), 10, 3)
    training_pairs = set(train.itertuples(index=False))
    test = sample_pairs(rng, test_users, 16, 5)
    test = test[[pair not in training_pairs for pair in test.itertuples(index=False)]]
    lists = sample_pairs(rng, test_users, 22, 9)
    lists["score"] = rng.random(len(lists))
    relevance, run = {}, {}
    for user, item in test.itertuples(index=False):
        relevance.setdefault(str(user), {})[str(item)] = 1
    for user, item, score in lists.itertuples(index=False):
        if (user, item) not in training_pairs:
            run.setdefault(str(user), {})[str(item)] = score
    per_user = pytrec_eval.RelevanceEvaluator(relevance, set(TREC_NAMES.values())).evaluate(run)
    expected = pd.DataFrame(per_user).T.mean()

    actual = cofipoints.evaluate(lists, train, test, 4, list(TREC_NAMES))
    assert list(actual.values()) == pytest.approx(list(expected[list(TREC_NAMES.values())]))


def test_evaluate_beyond_accuracy_metrics_handle_unknown_items():
    train = parse_pairs("u1:a u2:a u3:a u4:a u1:b u2:b u1:c u1:d u1:e")  # the head is {a}
    test = parse_pairs("u3:new u3:c u9:a u9:new")
    lists = parse_pairs("u3:new u3:b u9:a u9:absent")
    metrics = ["coverage", "gini", "novelty", "tail-recall"]
    assert cofipoints.evaluate(lists, train, test, 2, metrics) == pytest.approx(
        {
            "coverage@2": 2 / 5,
            "gini@2": (2 + 4) / (5 * 2),
            "novelty@2": ((log2(4 / 1) + log2(4 / 2)) / 2 + (log2(4 / 4) + log2(4 / 1)) / 2) / 2,
            "tail-recall@2": (1 / 2 + 0) / 2,
        }
    )


def test_evaluate_matches_float_ids_despite_non_numeric_unknown_items():
    train, test = parse_pairs("u1:1 u2:13"), parse_pairs("u1:13 u1:new")
    lists = parse_pairs("u1:13.0 u1:new")
    assert cofipoints.evaluate(lists, train, test, 2, ["recall"]) == {"recall@2": 1}


def test_evaluate_command_scores_only_unknown_users_and_items():
    write_files(train="u1:a u2:b", test="u8:x u9:y", lists="u8:x u9:x")
    arguments = "--train", "train.csv", "--test", "test.csv", "--metrics", "recall,coverage,gini"
    assert run_cli("evaluate", "lists.csv", *arguments).stdout.split()[1:] == [
        "recall@5,0.500000",
        "coverage@5,0.000000",
        "gini@5,0.000000",
    ]


@pytest.mark.parametrize(
    ("lists", "test", "message"),
    [
        ("1:b", "u1:b", "no user of the recommendations is in the test data.* '1'.* 'u1'"),
        (
            "u1:7",
            "u1:new",
            "no item of the recommendations is in the training or test data.* '7'.* 'a'",
        ),
        (
            "u1:b",
            "u1:B",
            "no item of the test data is in the training data or the recommendations.* 'B'",
        ),
    ],
)
def test_evaluate_rejects_mismatched_ids(lists, test, message):
    with pytest.raises(DataError, match=message):
        cofipoints.evaluate(parse_pairs(lists), parse_pairs("u1:a u2:b"), parse_pairs(test))


@pytest.mark.parametrize(
    ("test", "lists", "poprank_recall"),
    [
        ("u1:new u2:a", "u1:new u2:a", 0.5),
        ("u8:new u9:b", "u8:new u9:b", 0.5),
        ("u8:x u9:y", "u8:x u9:y", 0),
    ],
)
def test_run_scores_lists_with_unknown_users_and_items(test, lists, poprank_recall):
    write_files(train="u1:a u1:c u2:b u2:c u3:a u3:b", test=test, lists=lists)
    methods = {"poprank": {}, "other": {"lists": "lists.csv"}}
    summary = cofipoints.run(write_config(methods, data=SPLIT_FILES, metrics=["recall"]))
    assert list(summary["mean"]) == [poprank_recall, 1]
    run_cli("report", "results/c")


@pytest.mark.parametrize(
    ("methods", "cold_users", "message"),
    [
        ({"poprank": {}}, "popular", "no user of the held-out data is in the training data"),
        ({"other": {"lists": "test.csv"}}, "skip", "cold_users: no held-out user has a history"),
    ],
)
def test_run_rejects_only_unknown_users_if_nothing_can_score_them(methods, cold_users, message):
    write_files(train="u1:a u2:b", test="u8:a u9:b")
    assert message in run_cli_expecting_error(
        "run", write_config(methods, data=SPLIT_FILES, cold_users=cold_users)
    )


def test_run_removes_unknown_history_items_from_lists():
    # Each user has one shared and three exclusive items, so most history items are unknown.
    pairs = " ".join(f"u{n}:{item}" for n in range(20) for item in ("a", f"x{n}", f"y{n}", f"z{n}"))
    write_files(pairs=pairs)
    split = {"users": 0.5, "test": 0.25, "copies": 1}
    methods = {"other": {"lists": "pairs.csv"}}
    config = write_config(methods, data={"path": "pairs.csv"}, split=split, k=1, metrics=["recall"])
    assert list(cofipoints.run(config)["mean"]) == [1]
