"""`Events`, `Pairs` and the lookup of IDs."""

import numpy as np
import pandas as pd
import pytest
from support.reader_fixtures import DAYS, INTERACTIONS, PAIRS, get_pairs, write_file

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import IdIndex, get_indices
from cofipoints.data.pairs import Pairs
from cofipoints.errors import DataError
from cofipoints.io.interaction_reader import read

LOOKUPS = [
    lambda ids, requested_ids: get_indices(ids, pd.Index(requested_ids)),
    lambda ids, requested_ids: IdIndex(ids).get_indices(requested_ids),
]


@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize(
    ("ids", "requested_ids", "expected"),
    [
        (["13", "007", "100000"], ["13.0", "7", "1e+05", "1.30e+01", "13.5"], [0, -1, 2, 0, -1]),
        (["13.0", "14.0"], [14, "13", 13.0, "x", "13.00"], [1, 0, 0, -1, 0]),
        ([13, 14], ["14.0", "13"], [1, 0]),
        (["1.0", "1.5", "2"], ["1", "1.0", "2.0", 2.0], [-1, 0, -1, 2]),
        (["13", "13.0"], ["13.0", "13"], [1, 0]),
        (["9007199254740993"], ["9007199254740993.0", "9007199254740992"], [0, -1]),
    ],
)
def test_get_indices_matches_integers_in_any_representation(lookup, ids, requested_ids, expected):
    assert lookup(pd.Index(ids), requested_ids).tolist() == expected


@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_get_indices_rejects_missing_id(lookup, missing):
    with pytest.raises(DataError, match="missing"):
        lookup(pd.Index(["nan", "1"]), ["1", missing])


def test_read_merges_two_representations_of_one_id():
    float_rows = INTERACTIONS.astype(float).to_csv(index=False)
    integer_rows = INTERACTIONS.to_csv(index=False, header=False)
    assert get_pairs(read(write_file(float_rows + integer_rows))) == PAIRS


def test_from_parts_keeps_first_representation_of_id():
    floats, integers = (
        read(write_file(INTERACTIONS.astype(float))),
        read(write_file("user,item\n1,101\nada,102\n")),
    )
    merged = Events.from_parts(floats, integers, read(INTERACTIONS))
    assert merged.items.equals(floats.items)
    assert get_pairs(Events.from_parts(floats, integers)) == get_pairs(floats) | {
        ("1.0", "101.0"),
        ("ada", "102.0"),
    }


def test_reindex_items_merges_two_representations_of_one_item():
    history = read(write_file("user,item\na,101\na,101.0\na,other\n"))
    assert history.reindex_items(read(INTERACTIONS).items).items.tolist() == [0]


def test_from_parts_fills_in_latest_time_and_median_weight():
    timed = read(INTERACTIONS.assign(date=DAYS, n=range(1, len(INTERACTIONS) + 1)), weight="n")
    merged = Events.from_parts(timed, read(pd.DataFrame({"user": [9], "item": [101]}))).pairs
    assert merged.times.tolist() == [*timed.pairs.times, DAYS[-1].value]
    assert merged.event_columns.weights[-1] == (len(INTERACTIONS) + 1) / 2


def test_non_positive_pairs_exclude_positives_and_persist_through_merge():
    rated = read(write_file("user,item,rating\n1,a,5\n1,a,1\n1,b,1\n2,c,2\n"), min_rating=4)
    assert get_pairs(rated.non_positive_pairs) == {("1", "b"), ("2", "c")}
    merged = Events.from_parts(rated, read(write_file("user,item\n1,b\n")))
    assert get_pairs(merged.drop_unused_columns(times=False, repeats=False).non_positive_pairs) == {
        ("2", "c")
    }


def test_select_rows_preserves_weights():
    pairs = read(INTERACTIONS.assign(n=INTERACTIONS.index**2 + 1), weight="n").pairs
    assert pairs.weights.mean() == pytest.approx(1)
    assert (
        pairs.select_rows(np.array([0, -1])).select_rows(np.array([0])).weights.tolist()
        == pairs.weights[:4].tolist()
    )
    first_user = read(INTERACTIONS.assign(n=INTERACTIONS.index**2 + 1)[:4], weight="n").pairs
    assert first_user.with_weight_scaler_of(pairs).weights.tolist() == pairs.weights[:4].tolist()
    assert pairs.select_rows(np.array([-1])).weights.tolist() == []


@pytest.mark.parametrize("item_count", [7, 2**32 - 1])
def test_from_indices_sorts_events_with_their_columns(item_count):
    users, items = np.random.default_rng(0).integers(7, size=(2, 70_000))
    pairs = Pairs.from_indices(users, items, (2**16, item_count), np.arange(len(users)))
    assert pairs.event_columns.times.tolist() == np.lexsort((items, users)).tolist()
    assert (
        np.repeat(pairs.items, pairs.counts).tolist() == items[pairs.event_columns.times].tolist()
    )
    assert (
        np.repeat(pairs.users, pairs.counts).tolist() == users[pairs.event_columns.times].tolist()
    )
