import bz2
import gzip
import lzma
import os
import threading
import zipfile
from compression import zstd
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support.reader_fixtures import capture_notes

from cofipoints.errors import CofiError
from cofipoints.io.interaction_reader import read
from cofipoints.io.tables import text_stream as stream

ROWS = [("1", "10", "4.5"), ("1", "20", "2"), ("2", "10", "5"), ("3", "30", "4"), ("3", "10", "1")]
POSITIVE_PAIRS = {("1", "10"), ("2", "10"), ("3", "30")}


def join_rows(separator, header=""):
    return header + "".join(separator.join(row) + "\n" for row in ROWS)


CSV = join_rows(",", "userId,movieId,rating\n")


def read_pairs(content, name="f.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return set(map(tuple, read(name, **options).to_frame().to_numpy()))


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        *(
            join_rows(separator)
            for separator in [",", "\t", ";", " ", "::", "|", ", ", "   ", " \t"]
        ),
        join_rows("\t", "user_id:token\titem_id:token\trating:float\n"),
        join_rows(" ", "USER ITEM RATING\n"),
        join_rows(" ", "# user item rating\n"),
        join_rows(";", "User ID;Product ID;Stars\n").replace(".", ","),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\n\n,,\n  \n"),
        CSV.replace("\n", ",\n"),
        CSV.strip(),
        CSV + CSV,
        "Clicks, exported 2026\n\n" + CSV,
        "sep=,\n" + CSV,
        "Clicks of May\n\n" + join_rows(","),
        *("# a comment\n" + join_rows(separator) + "# another one\n" for separator in "\t "),
        "#,user,item,rating\n" + "".join(f"0,{line}\n" for line in join_rows(",").split()),
        '"user","item","rating"\n' + "".join(f'"{u}","{i}","{r}"\n' for u, i, r in ROWS),
        ",rating,note,item,user\n"
        + "".join(f'{n},{r},"a, b\nc",{i},{u}\n' for n, (u, i, r) in enumerate(ROWS)),
    ],
)
def test_read_accepts_csv_dialects(content):
    assert read_pairs(content, min_rating=4) == POSITIVE_PAIRS


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
def test_read_decompresses_files_and_reports_truncation(codec):
    name = {gzip: "f.csv.gz", bz2: "f.csv.bz2", lzma: "f.csv.xz", zstd: "f.csv.zst"}[codec]
    assert read_pairs(codec.compress(CSV.encode()), name, min_rating=4) == POSITIVE_PAIRS
    with pytest.raises(CofiError, match=f"cannot read {name}"):
        read_pairs(codec.compress(CSV.encode())[:-9], name)


def test_min_rating_applies_to_every_input_type():
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"]).astype(
        {"user": int, "item": int, "rating": float}
    )
    frame.to_parquet("f.parquet")
    with zipfile.ZipFile("f.zip", "w") as archive:
        archive.writestr("ratings.csv", CSV)
    matrix = sparse.csr_array((frame["rating"], (frame["user"], frame["item"])))
    for data in (
        "f.zip",
        "f.parquet",
        frame,
        frame.astype(float),
        frame.astype("category"),
        matrix,
    ):
        assert (
            set(map(tuple, read(data, min_rating=4).to_frame().astype(str).to_numpy()))
            == POSITIVE_PAIRS
        )


def test_read_selects_columns_by_name_or_position():
    content = join_rows(",", "who,what,how\n")
    assert (
        read_pairs(content, user="Who", item="what", rating="how", min_rating=4) == POSITIVE_PAIRS
    )
    assert read_pairs(content, user=2, item=1, rating=3, min_rating=4) == {
        pair[::-1] for pair in POSITIVE_PAIRS
    }
    assert read_pairs("who,what\n1,2\n3,4\n") == {("1", "2"), ("3", "4")}
    assert read_pairs("source,target\n1,2\n3,4\n") == {("1", "2"), ("3", "4")}
    assert read_pairs("a,b\nc,d\n") == {("a", "b"), ("c", "d")}
    assert read_pairs("a,b\nc,d\n", header=True) == {("c", "d")}
    assert read_pairs("user,item\né,x\n".encode("cp1252"), encoding="cp1252") == {("é", "x")}


@pytest.mark.parametrize("header", ["", "user,item\n"])
def test_read_preserves_id_text(header):
    ids = [
        "007",
        "7",
        "7.0",
        "NA",
        "null",
        "nan",
        "None",
        "1e3",
        "99999999999999999999999",
        "é中",
        "#1",
        "a b",
        "-x",
    ]
    assert read_pairs(header + "".join(f"{value},{value}\n" for value in ids)) == {
        (value, value) for value in ids
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "f.csv: the file is empty"),
        ("user,item\n", {}, "no rows"),
        ("1\n2\n", {}, "line 1: found one column"),
        ("1 2\n\n3\n4 5\n6 7\n", {}, "line 3: 1 column, but the other rows have 2"),
        ("3\n4 5\n6 7\n", {}, "line 1: 1 column"),
        (CSV + "1,2,3,4\n", {}, "line 7: 4 columns"),
        (CSV + "\n1,,3\n", {}, "line 8: the item is missing"),
        (CSV + "1,2,good\n", {"min_rating": 1}, "line 7: the rating 'good' is not a number"),
        ('1,1,3\n1,2,"1,234"\n', {"min_rating": 1}, "line 2: the rating '1,234' is ambiguous"),
        (CSV + '1,2,"4\n5,6,7\n', {}, "line 7: a quote opens and never closes"),
        (CSV, {"min_rating": 9}, "no row is positive.*threshold of 9 .of 1 to 5"),
        (CSV, {"user": "who"}, "no user column 'who'; the columns are 'userId'"),
        (CSV, {"user": 9}, "no user column 9"),
        (CSV, {"rating": 3}, "rating has no effect without min_rating"),
        (
            "guest,apple\nuser1,pear\nuser2,plum\n",
            {},
            "line 1: 'guest, apple' may be a header or data",
        ),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', {}, "cannot read f.csv: Expecting.*line 2"),
        (CSV, {"item": 1}, "the same column"),
        (join_rows(",", "who,what,how\n"), {}, "found no user column"),
        (join_rows(",", "user,item,user\n"), {}, "more than one user column"),
        (join_rows(",", "user,item\n"), {}, "line 2: 3 columns, but the header has 2"),
        (CSV.encode("utf-16"), {}, "save it as UTF-8"),
        (CSV.encode() + b"\xe9,1,1\n", {}, "save it as UTF-8"),
        pytest.param("x" * 3_000_000, {}, "longer than the limit", id="long line"),
        (
            "user,item,date\n1,1,01/02/2024\n1,2,02/01/2024\n",
            {"timed": True},
            "line 2.*time_format=%d/%m/%Y",
        ),
        ("user,item,date\n1,1,2024-01-01\n1,2,soon\n", {"timed": True}, "line 3: the time 'soon'"),
    ],
)
def test_read_reports_cause_and_line_of_invalid_input(content, options, message):
    with pytest.raises(CofiError, match=message):
        read_pairs(content, **options)


def test_read_locates_error_in_later_chunk(monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_SIZE", 1 << 12)
    monkeypatch.setattr(stream, "MAX_LINE_SIZE", 1 << 8)
    content = "".join(f"{n % 997} {n}\n" for n in range(20_000))
    assert read_pairs(content) == {(str(n % 997), str(n)) for n in range(20_000)}
    with pytest.raises(CofiError, match="line 20001: 3 columns"):
        read_pairs(content + "1 2 3\n" + content)
    with pytest.raises(CofiError, match="UTF-8"):
        read_pairs(content.encode() + b"\xff 1\n" + content.encode())


@pytest.mark.parametrize("late", ["007", "0x7", " 07", '"07"', "7.5", "-7", "99999999999", "x"])
@pytest.mark.parametrize("separator", [",", "|"])
def test_read_preserves_text_id_after_numeric_sample(late, separator):
    rows = [f"{n}{separator}7\n" for n in range(600)]
    actual = read_pairs("".join([*rows, f"7{separator}{late}\n"]))
    assert actual == {(str(n), "7") for n in range(600)} | {("7", late.strip('" '))}


def test_read_rejects_archive_beyond_expansion_limit(monkeypatch):
    monkeypatch.setattr(stream, "MIN_SIZE_LIMIT", 1 << 16)
    with pytest.raises(CofiError, match="expands past the limit"):
        read_pairs(gzip.compress(b"1,2\n" * 1_000_000), "f.csv.gz")


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["1700000000000000001", "1700000000000000002", "1700000000000000003"], {}),
        (["9", "1700000000.000000001", "1700000000.000000002"], {}),
        (["2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z", "2024-01-02"], {}),
        (["2024/1/9", "2024/1/10", "2024/02/01"], {}),
        (["02/01/2024", "13/01/2024", "01/02/2024"], {}),
        (["1/2/2024 9:05", "1/13/2024 8:00", "2/1/2024 7:00"], {}),
        (["2 Jan 2024", "13 Jan 2024", "1 Feb 2024"], {}),
        (["02.01.2024", "03.01.2024", "01.02.2024"], {"time_format": "%d.%m.%Y"}),
    ],
)
def test_read_orders_timestamps_exactly(times, options):
    rows = [f"1,{item},{times[at]}\n" for item, at in [(1, 2), (2, 2), (2, 0), (3, 1)]]
    Path("f.csv").write_text("user,item,time\n" + "".join(rows))
    pairs = read("f.csv", timed=True, **options).pairs
    first, second, third = np.minimum.reduceat(
        pairs.event_columns.times, pairs.event_columns.indptr[:-1]
    )
    assert second < third < first
    assert pairs.times.tolist() == [first, first, third]


def test_read_ignores_separators_in_ids_and_comments():
    assert read_pairs("auth0|1,5\nauth0|2,6\n") == {("auth0|1", "5"), ("auth0|2", "6")}
    assert read_pairs("1,5,3,a;b\n2,6,4,c;d\n") == {("1", "5"), ("2", "6")}
    assert read_pairs("1;5;3,5\n2;6;4,5\n") == {("1", "5"), ("2", "6")}
    assert read_pairs("# exported 2020, by me\n1,5\n2,6\n") == {("1", "5"), ("2", "6")}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_read_consumes_whole_pipe():
    os.mkfifo(pipe := Path("pipe"))
    threading.Thread(
        target=pipe.write_text, args=["".join(f"{n},{n}\n" for n in range(20_000))]
    ).start()
    assert len(read(pipe)) == 20_000


def test_read_reports_columns_and_row_counts():
    Path("f.csv").write_text(CSV + "1,10,5\n")
    notes = capture_notes("f.csv", min_rating=4)
    assert "user = 'userId', item = 'movieId', rating = 'rating'" in notes
    assert (
        "6 rows, 2 under the threshold of 4 (of 1 to 5), "
        "1 duplicates merged: 3 pairs of 3 users and 2 items" in notes
    )


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            [
                *',;\t "\n\n\n\r:#|0123é\0',
                "user",
                "item",
                "rating",
                "time",
                "::",
                "1,2,3,4\n",
                "1/2/2024",
            ]
        )
    ).map("".join)
    | st.binary(),
    st.sampled_from(
        [
            {},
            {"min_rating": 1},
            {"timed": True},
            {"header": True},
            {"header": False},
            {"separator": ","},
            {"layout": "lists"},
            {"layout": "wide"},
            {"layout": "baskets"},
            {"basket": 3},
            {"skip_missing": True, "weight": 3},
            {"quotes": False},
        ]
    ),
)
@pytest.mark.filterwarnings("ignore:.*rows skipped")
def test_read_returns_pairs_or_raises_cofi_error(content, options):
    with suppress(CofiError):
        assert all(user and item for user, item in read_pairs(content, **options))


@given(
    st.sets(
        st.tuples(*[st.text('ab1 ,;"#é=', min_size=1).map(str.strip).filter(bool)] * 2), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_read_round_trips_pandas_csv(pairs, separator):
    content = pd.DataFrame(list(pairs), columns=["user", "item"]).to_csv(index=False, sep=separator)
    assert read_pairs(content) == pairs
