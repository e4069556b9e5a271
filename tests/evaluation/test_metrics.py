"""Metrics, compared with pytrec_eval and with hand-computed values."""

from collections import Counter
from math import log2
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cofipoints
from cofipoints.evaluation import metrics
from cofipoints.evaluation.evaluator import evaluate_top_k
from cofipoints.evaluation.metrics.auc import compute_auc
from cofipoints.splitting.evaluation_task import EvaluationTask


def parse_pairs(text):
    return pd.DataFrame([pair.split(":") for pair in text.split()], columns=["user", "item"])


def build_task(train, test):
    return EvaluationTask.from_events(cofipoints.read(train), cofipoints.read(test))


@settings(max_examples=30)
@given(st.sets(st.integers(0, 19), min_size=1), st.permutations(range(20)), st.integers(1, 12))
def test_accuracy_metrics_match_pytrec_eval(relevant, order, k):
    trec_names = {
        "precision": f"P_{k}",
        "recall": f"recall_{k}",
        "ndcg": f"ndcg_cut_{k}",
        "one-call": f"success_{k}",
    }
    trec_names |= {"mrr": "recip_rank", "map": "map", "f1": "set_F", "hr": f"success_{k}"}
    evaluator = pytrec_eval.RelevanceEvaluator(
        {"u": {str(item): 1 for item in relevant}}, set(trec_names.values())
    )
    expected = evaluator.evaluate(
        {"u": {str(item): -float(rank) for rank, item in enumerate(order[:k])}}
    )["u"]
    expected["map"] *= len(relevant) / min(
        k, len(relevant)
    )  # trec_eval divides by all relevant items
    train = parse_pairs("u:99 " + " ".join(f"v:{item}" for item in range(20)))
    task = build_task(train, parse_pairs(" ".join(f"u:{item}" for item in relevant)))
    for name, trec_name in trec_names.items():
        actual = evaluate_top_k(task, np.array([order[:k]]), [f"{name}@{k}"])[f"{name}@{k}"]
        assert actual[0] == pytest.approx(expected[trec_name])


def test_model_evaluate_matches_hand_computed_values():
    # By popularity: a, b, c, d. So u1 gets [c, d], u2 [b, c, d] and the cold u9 [a, b, c].
    train = parse_pairs("u1:a u1:b u2:a u3:a u3:b u3:c u3:d")
    test = parse_pairs("u1:d u1:new u2:b u9:c")
    actual = cofipoints.fit(train, "poprank").evaluate(test, 3, metrics.METRICS)
    rank_2_discount = 1 / np.log2(3)
    assert actual == pytest.approx(
        {
            "precision@3": 1 / 3,  # u1's short list still divides by 3
            "recall@3": (1 / 2 + 1 + 1) / 3,
            "f1@3": (2 / 5 + 1 / 2 + 1 / 2) / 3,
            "ndcg@3": (rank_2_discount / (1 + rank_2_discount) + 1 + 1 / 2) / 3,
            "one-call@3": 1,
            "map@3": (1 / 4 + 1 + 1 / 3) / 3,
            "mrr@3": (1 / 2 + 1 + 1 / 3) / 3,
            "hr@3": 1,
            "coverage@3": 1,
            "gini@3": (-3 * 1 - 2 + 2 + 3 * 3) / (4 * 8),  # a to d are listed 1, 2, 3 and 2 times
            "novelty@3": (log2(3) + (log2(1.5) + 2 * log2(3)) / 3 + log2(1.5 * 3) / 3) / 3,
            "tail-recall@3": (1 / 2 + 1 + 1) / 3,  # four items have no head
            "auc": (0.5 / 2 + 1 + 0.5 / 3) / 3,
        }
    )
    assert cofipoints.fit(train, "poprank").evaluate(test, 1, ["coverage"]) == {"coverage@1": 3 / 4}


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_beyond_accuracy_metrics_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    train = {(user, int(item)) for user in range(12) for item in rng.geometric(0.12, 6)}
    test = {(user, int(item)) for user in range(12) for item in rng.geometric(0.1, 3)} - train
    task = build_task(
        *(pd.DataFrame(sorted(part), columns=["user", "item"]) for part in (train, test))
    )
    recommendations = np.array([rng.permutation(len(task.item_ids))[:4] for _ in task.users])
    recommendations[0, 2:] = -1
    actual = evaluate_top_k(task, recommendations, ["gini@4", "novelty@4", "tail-recall@4"])

    items_by_user = {
        u: list(task.item_ids[row[row >= 0]])
        for u, row in zip(task.user_ids, recommendations, strict=True)
    }
    popularity = Counter(item for _, item in train)
    recommendation_counts = [
        sum(item in items for items in items_by_user.values()) for item in popularity
    ]
    gini = fmean(abs(a - b) for a in recommendation_counts for b in recommendation_counts) / (
        2 * fmean(recommendation_counts)
    )
    novelty = fmean(
        fmean(-log2(popularity[i] / 12) for i in items) for items in items_by_user.values()
    )
    head = sorted(popularity, key=lambda item: (-popularity[item], item))[: len(popularity) // 5]
    tails = {user: {i for u, i in test if u == user and i not in head} for user in items_by_user}
    recall = fmean(
        len(tail & {*items_by_user[user]}) / len(tail) for user, tail in tails.items() if tail
    )
    assert [values.mean() for values in actual.values()] == pytest.approx([gini, novelty, recall])


@pytest.mark.parametrize(
    ("test", "message"), [("x1:a", "no user .* 'x1'.* 'u1'"), ("u1:zz", "no item .* 'zz'.* 'a'")]
)
def test_from_events_rejects_disjoint_ids_with_examples(test, message):
    with pytest.raises(cofipoints.CofiError, match=message):
        build_task(parse_pairs("u1:a u2:b"), parse_pairs(test))


@given(st.permutations("bcd"))
def test_evaluate_orders_tied_scores_by_id_for_any_row_order(order):
    train, recommendations = (
        parse_pairs("u1:a u2:b u2:c u2:d"),
        parse_pairs(" ".join(f"u1:{item}" for item in order)),
    )
    actual = cofipoints.evaluate(
        recommendations.assign(score=0), train, parse_pairs("u1:d"), 3, ["mrr"]
    )
    assert actual == {"mrr@3": pytest.approx(1 / 3)}


@given(st.lists(st.integers(0, 5), min_size=6, max_size=30))
def test_compute_auc_matches_mann_whitney_statistic(scores):
    expected = stats.mannwhitneyu(scores[2:5], scores[5:]).statistic / (3 * len(scores[5:]))
    assert compute_auc(np.array(scores), np.arange(2), np.arange(2, 5), 3) == pytest.approx(
        expected
    )


def test_evaluate_applies_protocol_to_external_recommendations():
    train, test = parse_pairs("u1:a u2:a u2:b u2:c u3:c"), parse_pairs("u1:b u3:a u8:a u9:b")
    recommendations = parse_pairs("u1:b u1:a u1:new u1:b u9:b").assign(score=[1, 9, 8, 0, 1])
    # u1's history item is removed, its unknown item keeps rank 1, and u3 has no list. Of the two
    # cold-start users, u8 gets the most popular items, and u9's list is evaluated.
    assert cofipoints.evaluate(recommendations, train, test, [1, 2], ["recall"]) == pytest.approx(
        {"recall@1": 2 / 4, "recall@2": 3 / 4}
    )
    with pytest.raises(cofipoints.CofiError, match="no user of the recommendations"):
        cofipoints.evaluate(parse_pairs("0:1"), train, test)
    with pytest.raises(cofipoints.CofiError, match="user u1, item a"):
        cofipoints.evaluate(recommendations, train, parse_pairs("u1:a"))
