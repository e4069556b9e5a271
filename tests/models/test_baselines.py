"""The three counting baselines against pandas."""

import pandas as pd
import pytest

import cofipoints
from cofipoints.errors import DataError


@pytest.fixture(scope="module")
def events():
    return cofipoints.timed_log(users=40, items=50)


def test_poprank_scores_equal_user_counts(events):
    recommendations = cofipoints.fit(events, "poprank").recommend(k=5)
    assert list(recommendations["score"]) == list(
        events.groupby("item")["user"].nunique()[recommendations["item"]]
    )


@pytest.mark.parametrize("is_new", [False, True])
def test_own_frequent_orders_by_event_count_then_popularity(events, is_new):
    model, user_events = (
        cofipoints.fit(events, "own-frequent", repeats=True),
        events[events["user"] == 7],
    )
    request = {"history": user_events.assign(user=99)} if is_new else {"users": [7]}
    recommendations = model.recommend(**request, k=50, explain=True)
    counts = {
        "event_count": user_events["item"].value_counts(),
        "popularity": events.groupby("item")["user"].nunique(),
    }
    counts = pd.DataFrame(counts).fillna(0).sort_index()
    expected = counts.sort_values(["event_count", "popularity"], ascending=False, kind="stable")
    assert list(recommendations["item"]) == list(expected.index)
    explained = recommendations.dropna(subset="because")
    assert list(explained["because"]) == list(expected.index[expected["event_count"] > 0])


def test_own_frequent_warns_without_repeats(events):
    assert "equals poprank" in cofipoints.fit(events, "own-frequent").notes[0]


def test_recent_popular_scores_match_exponential_decay(events):
    events = events.assign(time=events["time"].dt.floor("7D"))  # so that times tie
    recommendations = cofipoints.fit(events, "recent-popular", half_life=0.2).recommend(k=50)
    pairs = events.groupby(["user", "item"], as_index=False)["time"].max()
    ages = pairs["time"].map(lambda time: (pairs["time"] > time).mean())
    expected = (0.5 ** (ages / 0.2)).groupby(pairs["item"]).sum()
    assert list(recommendations["score"]) == pytest.approx(
        list(expected[recommendations["item"]]), rel=1e-5
    )


def test_recent_popular_rejects_data_without_timestamps(events):
    with pytest.raises(DataError, match="recent-popular needs timestamps"):
        cofipoints.fit(events[["user", "item"]], "recent-popular")
