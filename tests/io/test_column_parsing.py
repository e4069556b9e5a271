"""Parsing of ratings, weights, event types and timestamps."""

import datetime

import numpy as np
import pandas as pd
import pytest
from support.reader_fixtures import DAYS, INTERACTIONS, PAIRS, capture_notes, get_pairs, write_file

import cofipoints
from cofipoints.errors import CofiError
from cofipoints.io.columns.timestamps import parse_time
from cofipoints.io.interaction_reader import read

EXTRA_PAIRS = pd.DataFrame({"user": [1, 2, 9], "item": [200, 201, 101]})
SECONDS = DAYS.as_unit("s").asi8
DURATIONS = np.arange(len(INTERACTIONS)) * 37 % 300


def add_boolean_column(name, yes, no):
    return pd.concat([INTERACTIONS.assign(**{name: yes}), EXTRA_PAIRS.assign(**{name: no})])


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (1, -1), (1.0, 0.0), (True, False), ("yes", "no")])
@pytest.mark.parametrize("name", ["label", "clicked", "rating"])
def test_read_keeps_only_true_boolean_ratings(name, yes, no):
    frame = add_boolean_column(name, yes, no)
    for data in (frame, write_file(frame), write_file(frame, "bare.csv", header=False)):
        events = read(data)
        assert (get_pairs(events), len(events.non_positive_pairs)) == (PAIRS, 3)
    assert len(read(frame, min_rating=-1)) == len(PAIRS) + 3


def test_read_rejects_boolean_column_with_unknown_name():
    path = write_file(add_boolean_column("seen", 1, 0))
    with pytest.raises(CofiError, match=r"'seen' is boolean.*rating=seen"):
        read(path)
    assert get_pairs(read(path, rating="seen")) == PAIRS
    assert (
        len(read(add_boolean_column("verified", True, False).assign(overall=4))) == len(PAIRS) + 3
    )


@pytest.mark.parametrize("constant", [0, -1, "F"])
def test_read_ignores_constant_rating_column(constant):
    for name in ("rating", "other"):
        assert get_pairs(read(INTERACTIONS.assign(**{name: constant}))) == PAIRS
    assert (
        get_pairs(read(write_file(INTERACTIONS.assign(x=constant, at=SECONDS), header=False)))
        == PAIRS
    )
    with pytest.raises(CofiError, match="no row is positive"):
        read(INTERACTIONS.assign(clicked=constant))


def test_read_ignores_empty_rating_column():
    for frame in (INTERACTIONS.assign(rating=None), INTERACTIONS.assign(clicked=np.nan)):
        assert get_pairs(read(frame)) == get_pairs(read(write_file(frame))) == PAIRS


def test_read_detects_booleans_from_whole_column():
    def write_late_values(name, early, *last):
        cells = [early] * 600 + list(last)
        return write_file(pd.DataFrame({"user": 1, "item": range(len(cells)), name: cells}))

    assert len(read(write_late_values("rating", 1, 0, 5))) == 602
    assert len(read(write_late_values("clicked", "", 1, 0))) == 1
    with pytest.raises(CofiError, match="line 603: the rating 'O' is neither"):
        read(write_late_values("clicked", 1, 0, "O"))


def test_min_rating_is_met_by_equal_float32():
    assert get_pairs(read(INTERACTIONS.assign(rating=np.float32(3.3)), min_rating=3.3)) == PAIRS


def test_read_rejects_mixed_time_units():
    times = [1_600_000_000_000, 1_600_000_001, 1_600_000_002_000]
    with pytest.raises(CofiError, match=r"row 2.*another unit"):
        read(EXTRA_PAIRS.assign(timestamp=times), timed=True)


def test_read_accepts_no_positive_rows_on_request():
    events = read(EXTRA_PAIRS.assign(rating=2), min_rating=4, requires_positives=False)
    assert (len(events), len(events.non_positive_pairs)) == (0, 3)


@pytest.mark.parametrize("marker", ["NA", "NULL", "NaN", "Null", "\\N", ""])
def test_read_rejects_or_skips_missing_ids(marker):
    path = write_file(INTERACTIONS.to_csv(index=False) + f"{marker},101\n3,{marker}\n")
    with pytest.raises(CofiError, match=r"line 34: the user is missing.*skip_missing"):
        read(path)
    with pytest.warns(UserWarning, match="2 of 34 rows skipped") as caught:
        assert get_pairs(read(path, skip_missing=True)) == PAIRS
    assert caught[0].filename == __file__
    assert "2 skipped" in capture_notes(path, skip_missing=True)


def test_read_keeps_na_among_text_ids():
    assert set(read(write_file("user,item\nNA,1\nEU,2\n")).users) == {"NA", "EU"}


def test_read_multiplies_weight_by_event_weight():
    path = write_file(
        "user,item,n,kind\n1,a,2,view\n1,a,3,buy\n1,b,-1,buy\n2,a,1,hide\n2,c,1,view\n"
    )
    for events in ("view:1,buy:5,hide:0", {"view": 1, "buy": 5, "hide": 0}):
        actual = read(path, weight="n", event="kind", events=events)
        assert sorted(actual.pairs.event_columns.weights) == [1, 2, 15]
        assert get_pairs(actual.non_positive_pairs) == {("1", "b"), ("2", "a")}
    with pytest.raises(CofiError, match="line 5: the event 'hide' has no weight in events"):
        read(path, event="kind", events="view:1,buy:5")
    assert get_pairs(read(path, event="kind").non_positive_pairs) == {("2", "a")}


@pytest.mark.parametrize(
    "amounts", [("1,112.5", "2,000", "3"), ("1.112,5", "2.000", "3,0"), ("1 112,5", "2000", "3")]
)
def test_read_infers_decimal_mark_per_column(amounts):
    events = read(write_file(EXTRA_PAIRS.assign(n=amounts)), weight="n")
    assert events.pairs.event_columns.weights.tolist() == [1112.5, 2000, 3]


def test_read_clips_extreme_weights_to_finite_values():
    weights = read(EXTRA_PAIRS.assign(n=[1e300, 1e-300, np.inf]), weight="n").pairs.weights
    assert len(weights) == 3
    assert np.isfinite(weights).all()


def get_sorted_times(events):
    return sorted(events.pairs.times.tolist())


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.date,
        DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        DAYS.strftime("%Y-%m-%d %H:%M:%S UTC"),
        DAYS.strftime("%Y-%m-%d %H:%M:%S.000000 UTC"),
        DAYS.strftime("%d.%m.%Y"),
        DAYS.strftime("%d %b %Y"),
        DAYS.strftime("%m/%d/%Y %I:%M:%S %p"),
        DAYS.strftime("%Y%m%d").astype(int),
        *(SECONDS * scale for scale in (1, 1.0, 10**3, 10**6, 10**9)),
    ],
)
def test_read_converts_time_formats_to_nanoseconds(times):
    frame = INTERACTIONS.assign(timestamp=times)
    for data in (frame, write_file(frame), write_file(frame, "bare.csv", header=False)):
        assert get_sorted_times(read(data)) == (SECONDS * 10**9).tolist()
    assert "times are used, from 2021-05-01 to 2021-06-01" in capture_notes(frame)


@pytest.mark.parametrize("other", [DURATIONS, [f"10:{n:02}:00" for n in range(len(INTERACTIONS))]])
def test_read_rejects_durations_and_clock_times_as_timestamps(other):
    dated = write_file(INTERACTIONS.assign(time=other, date=DAYS))
    assert get_sorted_times(read(dated, timed=True)) == (SECONDS * 10**9).tolist()
    for path in (
        write_file(INTERACTIONS.assign(time=other)),
        write_file(INTERACTIONS.assign(time=other, day=DAYS), "day.csv"),
        write_file(INTERACTIONS.assign(time=other), "bare.csv", header=False),
    ):
        with pytest.raises(CofiError, match="time="):
            read(path, timed=True)
        assert read(path, time="none").pairs.times is None


def test_read_rejects_invalid_inferred_time_column():
    for dates in (["01/02/2024", "02/01/2024", "03/01/2024"], ["2024-01-01", "", "2024-01-02"]):
        path = write_file(EXTRA_PAIRS.assign(date=dates))
        for options in ({}, {"time": "date"}):
            with pytest.raises(CofiError, match=r"line [23]: the time"):
                read(path, **options)


def test_time_option_is_used_or_reported():
    frame = INTERACTIONS.assign(time=DURATIONS)
    assert read(frame, time="time").pairs.times.max() == DURATIONS.max() * 10**9
    assert "no effect" in capture_notes(frame, time="time", timed=False)


def test_parse_time_accepts_dates_and_unix_times():
    for value in (datetime.date(2011, 11, 10), "2011-11-10", 1320883200, "1320883200000", 20111110):
        assert parse_time(value) == 1320883200 * 10**9
    for value in ("01/02/2024", "soon", "10:30", 10**30):
        with pytest.raises(CofiError, match="no clear time"):
            parse_time(value)


def test_read_rejects_weight_with_possible_thousands_point():
    def read_weights(weight):
        path = write_file(f"user;item;quantity\n1;a;2\n1;b;{weight}\n")
        return cofipoints.read(path).pairs.event_columns.weights.tolist()

    with pytest.raises(cofipoints.DataError, match=r"line 3: the weight '1\.500' is ambiguous"):
        read_weights("1.500")
    assert (read_weights("1500"), read_weights("1.5000")) == ([2, 1500], [2, 1.5])
