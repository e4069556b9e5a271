"""`Model.recommend`, `similar` and `evaluate`: exclusions, filters, histories and explanations."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error, write_config
from scipy import stats

import cofipoints
from cofipoints import CofiError
from cofipoints.models.registry import DEFAULT_METHOD

FAST_PARAMS = {"cofi-points-ui": {"iterations": 1000}}
METHODS = sorted({DEFAULT_METHOD, "cofi-points-ui", "ease", "item-knn"})
INTERACTIONS = cofipoints.timed_log()


@cache
def fit_cached_model(method, repeats=False):
    data = cofipoints.read(INTERACTIONS, time="time", weight="quantity")
    return cofipoints.fit(data, method, repeats=repeats, **FAST_PARAMS.get(method, {}))


def get_pairs(frame):
    return set(zip(frame["user"], frame["item"], strict=True))


def read_ratings(*rows):
    """Read rows of `user item rating`, with min_rating=4."""
    frame = pd.DataFrame([row.split() for row in rows], columns=["user", "item", "rating"])
    return cofipoints.read(frame, min_rating=4, requires_positives=False)


@pytest.mark.parametrize("method", ["poprank", "ease"])
@pytest.mark.parametrize("repeats", [False, True])
def test_recommend_excludes_non_positive_pairs(method, repeats):
    data = read_ratings("ann a 5", "ann b 1", "bob b 5", "bob c 4", "bob d 4", "cy c 1", "cy e 2")
    cofipoints.fit(data, method, repeats=repeats).save("m.npz")
    model, watcher = cofipoints.load("m.npz"), cofipoints.Watcher()

    def recommend_items(user, history=None):
        return "".join(sorted(model.recommend(user, history=history, watcher=watcher)["item"]))

    repeated_item = "a" if repeats else ""
    assert recommend_items("ann") == repeated_item + "cd"
    assert recommend_items("cy") == "abd"
    assert recommend_items("ann", read_ratings("ann c 1")) == repeated_item + "d"
    assert recommend_items("ann", read_ratings("ann d 5")) == ("acd" if repeats else "c")
    assert recommend_items("cy", read_ratings("cy a 5")) == repeated_item + "bd"
    assert recommend_items(None, read_ratings("new a 5", "new b 2")) == repeated_item + "cd"
    assert recommend_items(None, read_ratings("new b 2")) == "acd"


def test_recommend_command_accepts_history_without_positives():
    Path("r.csv").write_text("user,item,rating\n1,7,5\n1,8,1\n2,8,5\n2,9,4\n")
    Path("h.csv").write_text("user,item,rating\n3,7,1\n")
    run_cli("fit", "r.csv", "--min-rating", 4, "--method", "poprank", "--out", "m.npz")
    assert run_cli("recommend", "m.npz").stdout == "user,rank,item,score\n1,1,9,1\n2,1,7,1\n"
    stdout = run_cli("recommend", "m.npz", "--history", "h.csv", "--min-rating", 4).stdout
    assert stdout == "user,rank,item,score\n3,1,8,1\n3,2,9,1\n"


@pytest.mark.parametrize(
    "user", [float("nan"), [1, None], [pd.NA], np.array([1, np.nan]), [[1]], " "]
)
def test_recommend_rejects_missing_user_id(user):
    with pytest.raises(CofiError, match="is not a valid user id"):
        fit_cached_model("ease").recommend(user)


def test_recommend_keeps_id_type_and_uses_training_representation(clustered_interactions):
    cofipoints.fit(clustered_interactions[0].astype(object), "ease").save("m.npz")
    model = cofipoints.load("m.npz")
    results = model.recommend([13.0, "13.0", 13], k=1, explain=True)
    assert results["user"].tolist() == [13]
    assert {type(results[name].tolist()[0]) for name in ("user", "item", "because")} == {int}
    assert model.recommend("13", k=1)["user"].tolist() == ["13"]


@pytest.mark.parametrize("method", METHODS)
def test_recommend_includes_history_items_only_with_repeats(method):
    assert not get_pairs(fit_cached_model(method).recommend()) & get_pairs(INTERACTIONS)
    assert get_pairs(fit_cached_model(method, True).recommend(k=200)) >= get_pairs(INTERACTIONS)


@pytest.mark.parametrize("method", METHODS)
def test_item_filters_preserve_order_and_k(method):
    model = fit_cached_model(method)
    unfiltered, item_subset = model.recommend(k=200), set(model.seen.items[::10])
    for allowed_items, filters in [
        (item_subset, {"only": item_subset}),
        (set(model.seen.items) - item_subset, {"except_": item_subset}),
        (
            item_subset - {min(item_subset)},
            {"only": item_subset, "except_": [min(item_subset), "unknown-item"]},
        ),
    ]:
        expected = unfiltered[unfiltered["item"].isin(allowed_items)].groupby("user").head(5)
        results = model.recommend(k=5, **filters)
        assert results["item"].tolist() == expected["item"].tolist() and len(results) == 5 * 300
    with pytest.warns(UserWarning, match="most popular") as caught:
        assert set(model.recommend("unknown-user", only=item_subset)["item"]) < item_subset
    assert caught[0].filename == __file__
    assert model.recommend(only=[]).empty


@pytest.mark.parametrize("method", METHODS)
def test_recommend_is_independent_of_other_users_in_request(method):
    model = fit_cached_model(method, True)
    all_users = model.recommend()
    for user in (1, 150):
        single, batched = model.recommend(user), all_users[all_users["user"] == user]
        assert single["score"].tolist() == pytest.approx(batched["score"].tolist(), rel=1e-4)
    history = INTERACTIONS[INTERACTIONS["user"] <= 2].assign(user=lambda frame: -frame["user"])
    single, batched = (
        model.recommend(-1, history=cofipoints.read(rows, weight="quantity"))
        for rows in (history[history["user"] == -1], history)
    )
    assert single.equals(batched)


@pytest.mark.parametrize("method", METHODS)
def test_explain_item_contributes_more_than_random_history_item(method):
    model, rng = fit_cached_model(method), np.random.default_rng(0)
    history = INTERACTIONS.assign(user=lambda frame: -frame["user"])
    best = model.recommend(history=history, k=1, explain=True).set_index("user")
    assert get_pairs(best["because"].rename("item").reset_index()) <= get_pairs(history)

    def compute_scores_without(dropped):
        reduced_history = history[history["item"] != history["user"].map(dropped)]
        scores = model.recommend(history=reduced_history, k=200).set_index(["user", "item"])[
            "score"
        ]
        return scores[list(best["item"].items())].to_numpy()

    other_items = {
        user: rng.choice(sorted(set(items) - {best["because"][user]}))
        for user, items in history.groupby("user")["item"]
    }
    without_reason, without_other = (
        compute_scores_without(best["because"]),
        compute_scores_without(other_items),
    )
    assert without_reason.mean() < min(without_other.mean(), best["score"].mean())
    win_count = int((without_reason < without_other).sum())
    assert stats.binomtest(win_count, len(best), alternative="greater").pvalue < 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_model_is_thread_safe(method):
    fit_cached_model(method).save("m.npz")

    def send_requests(model, user):
        history = INTERACTIONS[INTERACTIONS["user"] == user].assign(user="new")
        item_subset = model.seen.items[user % 3 :: 3]
        results = [
            model.recommend(user, only=item_subset, explain=True),
            model.recommend(history=history),
            model.similar(item_subset[user]),
        ]
        return [result.to_csv() for result in results]

    loaded, users = cofipoints.load("m.npz"), range(1, 17)
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(lambda user: send_requests(loaded, user), users))
    assert actual == [send_requests(fit_cached_model(method), user) for user in users]


class RecencyRanker(cofipoints.Ranker):
    """Scores a history item by the day of its last event, plus 0.1 for each event."""

    def scores(self, query):
        scores, history = np.zeros(query.history.shape), query.history
        scores[history.users, history.items] = history.times // 86_400e9 + history.counts / 10
        return scores


class RecencyMethod(cofipoints.Method):
    uses_times = serves_new_users = True

    def ranker(self):
        return RecencyRanker()


def test_recommend_passes_history_times_without_duplicate_events():
    def make_frame(*rows):
        frame = pd.DataFrame(rows, columns=["user", "item", "time"])
        return frame.assign(time=pd.to_datetime(frame["time"], unit="D"))

    def get_scores(history):
        results = model.recommend(history=history, k=2)
        return dict(zip(results["item"], results["score"].astype(float).round(1), strict=True))

    training_rows = [("ann", "a", 1), ("ann", "a", 3), ("ann", "b", 2)]
    model = cofipoints.fit(make_frame(*training_rows, ("bob", "c", 5)), RecencyMethod, repeats=True)
    assert get_scores(make_frame(("new", "a", 9), ("new", "c", 7))) == {"a": 9.1, "c": 7.1}
    with pytest.warns(UserWarning, match="keep their training items"):
        assert get_scores(make_frame(*training_rows, ("ann", "b", 8))) == {"b": 8.2, "a": 3.2}
        assert get_scores(pd.DataFrame({"user": ["ann"], "item": ["b"]})) == {"b": 5.2, "a": 3.2}


def test_model_is_picklable():
    model = fit_cached_model("ease")
    results = model.recommend(1)
    assert pickle.loads(pickle.dumps(model)).recommend(1).equals(results)


def test_similar_serves_all_or_selected_items():
    fit_cached_model("ease").save("m.npz")
    weights, items = (
        fit_cached_model("ease").ranker.weights.copy(),
        fit_cached_model("ease").seen.items,
    )
    np.fill_diagonal(weights, -np.inf)
    run_cli("similar", "m.npz", "-k", 1, "--out", "s.csv")
    results = pd.read_csv("s.csv")
    assert list(results) == ["item", "rank", "similar", "score"]
    assert results["similar"].tolist() == items[weights.argmax(axis=1)].tolist()
    Path("only.txt").write_text(f"{items[0]}\n{items[1]}\n")
    stdout = run_cli("similar", "m.npz", "--item", items[0], "--only", "only.txt").stdout
    assert len(stdout.splitlines()) == 2 and f"\n{items[0]},1,{items[1]}," in stdout
    assert "does not know the item 'x'" in run_cli_expecting_error(
        "similar", "m.npz", "--item", "x"
    )
    assert fit_cached_model("ease").similar_items(items[0], 1)["item"][0] == results["similar"][0]


def test_only_without_known_item_reports_id_of_each_side():
    with pytest.raises(CofiError, match=r"'SKU-1001'.*'1001'"):
        fit_cached_model("ease").recommend(only=["SKU-1001"])


@pytest.mark.parametrize("repeats", [False, True])
def test_model_evaluate_matches_run(repeats):
    ratings = INTERACTIONS.assign(rating=INTERACTIONS["item"] % 4 + INTERACTIONS["user"] % 3)[
        ["user", "item", "rating"]
    ]
    if not repeats:
        ratings = ratings.drop_duplicates(["user", "item"])
    ratings[::2].to_csv("train.csv", index=False)
    ratings[1::2].to_csv("test.csv", index=False)
    data = {"splits": [{"train": "train.csv", "test": "test.csv"}], "min_rating": 2}
    summary = cofipoints.run(write_config({"ease": {}}, data=data, repeats=repeats))
    train, test = (cofipoints.read(f"{part}.csv", min_rating=2) for part in ("train", "test"))
    model = cofipoints.fit(train, "ease", repeats=repeats)
    expected = dict(zip(summary["metric"], summary["mean"], strict=True))
    assert model.evaluate(test) == pytest.approx(expected, abs=1e-6)


def test_evaluate_command_requires_repeats_for_shared_pairs():
    INTERACTIONS[:6000].to_csv("train.csv", index=False)
    INTERACTIONS[6000:].to_csv("test.csv", index=False)
    run_cli("fit", "train.csv", "--method", "ease", "--repeats", "--out", "m.npz")
    run_cli("recommend", "m.npz", "--explain", "--out", "recs.parquet")
    command = "evaluate", "recs.parquet", "--train", "train.csv", "--test", "test.csv"
    assert "share" in run_cli_expecting_error(*command)
    ndcg = cofipoints.load("m.npz").evaluate("test.csv")["ndcg@5"]
    assert f"ndcg@5,{ndcg:.6f}" in run_cli(*command, "--repeats").stdout


def test_history_is_read_with_training_options():
    header = "Who,What,Units\n"
    Path("train.csv").write_text(header + "1,7,1\n1,8,2\n2,7,1\n2,9,1\n3,9,1\n3,6,1\n3,7,1\n")
    Path("new.csv").write_text(header + "5,8,1\n5,9,-1\n,7,1\n")
    keys = ["user=Who", "item=What", "weight=Units", "skip_missing=true"]
    options = [argument for key in keys for argument in ("--read", key)]
    run_cli("fit", "train.csv", *options, "--repeats", "--method", "item-knn", "--out", "m.npz")
    run_cli("recommend", "m.npz", "--history", "new.csv", "--out", "recs.csv")
    assert set(pd.read_csv("recs.csv")["item"]) == {6, 7, 8}  # 9 was only returned
    assert set(cofipoints.load("m.npz").recommend(history="new.csv")["item"]) == set("678")


def test_history_accepts_nonstandard_training_header():
    Path("train.csv").write_text("What,Who\na,ann\nb,ann\n")
    Path("new.csv").write_text("What,Who\na,bob\n")
    model = cofipoints.fit(cofipoints.read("train.csv", user="Who", item="What"), "poprank")
    assert get_pairs(model.recommend(history="new.csv")) == {("bob", "b")}


def test_write_lists_does_not_replace_recommendations_with_similar_items():
    model = fit_cached_model("item-knn")
    for name in ("recs.csv", "recs.parquet"):
        for _ in range(2):
            cofipoints.write_lists(model.recommend(7), name)
        with pytest.raises(CofiError, match="not a file that this command wrote"):
            cofipoints.write_lists(model.similar(1012), name)


def test_history_options_and_columns_override_training_schema():
    model = cofipoints.fit(read_ratings("ann a 5", "ann b 4", "bob c 5"), "poprank", repeats=True)
    history = pd.DataFrame({"user": "cy", "item": ["a", "b"], "rating": [5, 1]})
    assert "b" not in set(model.recommend(history=history)["item"])
    assert "b" in set(model.recommend(history=history[["user", "item"]])["item"])
    overridden = cofipoints.read(history, min_rating=1, reference_schema=model.seen.schema)
    assert len(overridden) == 2


def test_except_rejects_headerless_file_with_ambiguous_columns():
    Path("except.csv").write_text("1012,0\n1057,0\n")
    with pytest.raises(CofiError, match="1012,0"):
        fit_cached_model("item-knn").recommend(np.array(7), except_="except.csv")


def test_model_evaluate_applies_training_min_rating():
    model = cofipoints.fit(read_ratings("a x 5", "b y 5", "b z 5", "c y 5"), "poprank")
    test = pd.DataFrame({"user": ["a", "a"], "item": ["y", "z"], "rating": [1, 5]})
    assert model.evaluate(test, 2, ["precision"]) == {"precision@2": 0.5}


@pytest.mark.parametrize("method", ["user-knn", "own-frequent", "bpr", "ials", "cofi-blend"])
@pytest.mark.parametrize("repeats", [False, True])
def test_recommend_ignores_history_rows_that_training_had(method, repeats):
    model, users = fit_cached_model(method, repeats=repeats), [1, 2, 3]
    resent = INTERACTIONS[INTERACTIONS["user"].isin(users)]
    for history in (resent, resent.groupby("user").tail(1)):
        actual = model.recommend(users, history=history, watcher=cofipoints.Watcher())
        pd.testing.assert_frame_equal(actual, model.recommend(users))


@pytest.mark.parametrize("repeats_flag", ["--no-repeats", "--repeats"])
def test_recommend_command_ignores_history_rows_that_saved_blend_had(repeats_flag):
    INTERACTIONS.to_csv("train.csv", index=False)
    options = "--set", "factors=14", "--set", "iterations=300", repeats_flag
    run_cli("fit", "train.csv", "--method", "cofi-blend", *options, "--out", "m.npz")
    command = "recommend", "m.npz", "--user", 1, "--user", 2, "--user", 3, "--explain"
    expected = run_cli(*command).stdout
    assert len(expected.splitlines()) == 1 + 3 * 10
    resent = INTERACTIONS[INTERACTIONS["user"].isin([1, 2, 3])]
    for history in (resent, resent.groupby("user").tail(1)):
        history.to_csv("history.csv", index=False)
        assert run_cli(*command, "--history", "history.csv").stdout == expected


@pytest.mark.parametrize(
    ("method", "expected"),
    [("recent-popular", "new"), ("cofi-blend", "new"), ("bpr", "new"), ("poprank", "old")],
)
def test_recommend_gives_unknown_user_recent_popularity(method, expected):
    rows = [*(f"{user},old,2023-01-05" for user in "abcd"), "e,new,2024-01-05", "f,new,2024-01-06"]
    Path("trend.csv").write_text("\n".join(["user,item,timestamp", *rows]))
    run_cli("fit", "trend.csv", "--method", method, "--out", "m.npz")
    assert (
        f"unknown-user,1,{expected},"
        in run_cli("recommend", "m.npz", "--user", "unknown-user").stdout
    )


def test_recommend_treats_history_matrix_rows_as_new_users(clustered_interactions):
    matrix = cofipoints.read(clustered_interactions[0]).pairs.matrix
    model = cofipoints.fit(matrix, "ease")
    assert list(model.recommend(history=matrix[5], k=99)["item"]) == list(
        model.recommend(5, k=99)["item"]
    )


def test_recommend_warns_of_unknown_users_and_keeps_id_dtype(clustered_interactions):
    model = cofipoints.fit(clustered_interactions[0], "poprank")
    with pytest.warns(UserWarning, match="most popular"):
        results = model.recommend([3, 999], k=2)
    assert list(results["user"]) == [3, 3, 999, 999] and results["item"].dtype == np.int64
    assert model.recommend([]).empty


def test_evaluate_of_recommendations_matches_model_evaluate(clustered_interactions):
    model = cofipoints.fit(clustered_interactions[0], "cofi-points-ui", iterations=200)
    assert cofipoints.evaluate(model.recommend(), *clustered_interactions) == model.evaluate(
        clustered_interactions[1]
    )
