"""Every container and layout gives the same pairs, or an error that names an option."""

import re
import uuid
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import io, sparse
from support.reader_fixtures import DAYS, INTERACTIONS, PAIRS, USER_ITEMS, get_pairs, write_file

from cofipoints.errors import CofiError
from cofipoints.io.interaction_reader import read

WIDE = pd.crosstab(INTERACTIONS["user"], INTERACTIONS["item"])
NESTED = pd.DataFrame({"user": list(USER_ITEMS), "item": list(USER_ITEMS.values())})


def test_read_accepts_frames_of_any_library():
    text = pl.from_pandas(INTERACTIONS.astype(str))
    for data in (
        pa.table(INTERACTIONS),
        pl.from_pandas(INTERACTIONS),
        text,
        text.cast(pl.Categorical),
        duckdb.from_df(INTERACTIONS),
        duckdb.from_df(INTERACTIONS).select("user::decimal(9, 0) as user, item::hugeint as item"),
        NESTED,
        pl.from_pandas(NESTED),
        INTERACTIONS.set_index("user"),
        INTERACTIONS.assign(rating=5).set_index(["user", "item"]),
        INTERACTIONS.astype(pd.CategoricalDtype(range(200))),
    ):
        assert get_pairs(read(data)) == PAIRS


def test_read_preserves_python_integer_ids():
    assert read(INTERACTIONS.astype(object)).users.tolist() == list(USER_ITEMS)


def test_read_rejects_ids_rounded_by_float():
    with pytest.raises(CofiError, match="too large for a float"):
        read(INTERACTIONS + 2.0**60)


def test_read_rejects_ids_in_unnamed_index():
    with pytest.raises(CofiError, match="index"):
        read(INTERACTIONS.assign(rating=5).set_index("user").rename_axis(None))


def test_read_accepts_every_file_format():
    timed = INTERACTIONS.assign(date=DAYS)
    timed.to_excel("f.xlsx", index=False, startrow=2)
    timed.to_json("f.jsonl.gz", orient="records", lines=True, date_format="iso")
    timed.to_json("f.json", orient="records", date_format="iso")
    timed.assign(part=INTERACTIONS.index % 3).to_parquet("parts", partition_cols=["part"])
    Path("parts/_SUCCESS").touch()
    with zipfile.ZipFile("mac.zip", "w") as archive:
        archive.writestr("log/", "")
        archive.writestr("log/f.csv", timed.to_csv(index=False))
        archive.writestr("__MACOSX/log/._f.csv", b"\0\5")
    for name in ("f.xlsx", "f.jsonl.gz", "f.json", "parts", "mac.zip"):
        events = read(name)
        assert get_pairs(events) == PAIRS
        assert events.pairs.times.max() == DAYS[-1].value


def test_read_requires_sheet_for_workbook_with_two_tables():
    with pd.ExcelWriter("f.xlsx") as book:
        INTERACTIONS[:3].to_excel(book, sheet_name="few", index=False)
        INTERACTIONS.to_excel(book, sheet_name="all", index=False)
    with pytest.raises(CofiError, match="sheet="):
        read("f.xlsx")
    assert get_pairs(read("f.xlsx", sheet="all")) == get_pairs(read("f.xlsx", sheet=2)) == PAIRS


def test_read_reports_encrypted_zip():
    with zipfile.ZipFile("f.zip", "w") as archive:
        archive.writestr("f.csv", "1,2\n")
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(CofiError, match="encrypted"):
        read("f.zip")


def test_read_keeps_matrix_market_indices():
    io.mmwrite(
        "f.mtx",
        sparse.coo_array(
            (np.ones(len(INTERACTIONS)), (INTERACTIONS["user"] - 1, INTERACTIONS["item"] - 1))
        ),
    )
    assert get_pairs(read("f.mtx")) == PAIRS


def test_read_converts_uuids_to_text():
    ids = [uuid.UUID(int=user << 100) for user in INTERACTIONS["user"]]
    pa.parquet.write_table(
        pa.table(
            {
                "user": pa.array([value.bytes for value in ids], pa.uuid()),
                "item": INTERACTIONS["item"],
            }
        ),
        "f.parquet",
    )
    for data in ("f.parquet", INTERACTIONS.assign(user=ids)):
        assert set(read(data).users) == set(map(str, ids))


def test_read_skips_repeated_header():
    for options in ({}, {"quoting": 1}):
        halves = (
            part.to_csv(index=False, **options) for part in (INTERACTIONS[:9], INTERACTIONS[9:])
        )
        assert get_pairs(read(write_file("".join("\ufeff" + half for half in halves)))) == PAIRS
    with pytest.raises(CofiError, match=r"line 34.*another order"):
        read(
            write_file(
                INTERACTIONS.to_csv(index=False)
                + INTERACTIONS[["item", "user"]].to_csv(index=False)
            )
        )


def test_read_rejects_quote_that_spans_rows():
    path = write_file('user\titem\ttitle\nu1\ta\t"Blue\nu2\tb\tBus\nu4\td\tEcho 12"\nu5\tc\tSalt\n')
    with pytest.raises(CofiError, match=r"line 2.*quotes=false"):
        read(path)
    assert (len(read(path, quotes=False)), len(read(path, quotes=True))) == (4, 2)


def test_read_accepts_multiline_field_after_sample():
    frame = pd.DataFrame({"user": range(20_000), "item": 1, "review": "fine"})
    frame.loc[19_000, "review"] = 'Good.\nCheap, "quick", clean\n\nThanks'
    assert len(read(write_file(frame))) == 20_000


@pytest.mark.parametrize("when", [DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), DAYS.as_unit("s").asi8])
def test_read_rejects_timestamps_as_inferred_items(when):
    frame = pd.DataFrame(
        {"user": INTERACTIONS["user"], "when": when, "where": 48.5, "item": INTERACTIONS["item"]}
    )
    path = write_file(frame, header=False, sep="\t")
    with pytest.raises(CofiError, match="Which column is the item"):
        read(path)
    assert get_pairs(read(path, item=4)) == PAIRS


@pytest.mark.parametrize("offset", [0, 20200100, 1_600_000_000, 10**18])
@pytest.mark.parametrize(
    "rows", [slice(None), slice(None, None, 4)], ids=["log", "one row per user"]
)
def test_read_accepts_headerless_files_without_options(offset, rows):
    interactions = (INTERACTIONS + offset)[rows]
    for extra_columns in (
        {},
        {"plays": interactions.index + 1},
        {"rating": 4.5},
        {"r": 3, "t": 881250949},
    ):
        for separator in (",", "\t", " ", "::"):
            text = (
                interactions.assign(**extra_columns)
                .to_csv(header=False, index=False)
                .replace(",", separator)
            )
            assert len(read(write_file(text))) == len(interactions)


def test_read_accepts_wide_and_list_frames():
    unnamed = WIDE.rename_axis(index=None, columns=None)
    for data in (WIDE, WIDE > 0, unnamed, WIDE.reset_index(), WIDE.replace(0, np.nan)):
        assert get_pairs(read(data, layout="wide")) == PAIRS
        with pytest.raises(CofiError, match="layout"):
            read(data)
    assert read(WIDE, layout="wide").items.dtype == np.int64
    cells = {(str(row), str(column)) for row, column in np.argwhere(WIDE.to_numpy())}
    assert get_pairs(read(pd.DataFrame(WIDE.to_numpy()), layout="wide")) == cells
    for data in (
        NESTED,
        NESTED.astype(str),
        write_file(NESTED),
        pd.DataFrame([[user, *items] for user, items in USER_ITEMS.items()]),
    ):
        assert get_pairs(read(data, layout="lists")) == PAIRS


def test_lists_layout_accepts_padded_and_empty_lines():
    path = write_file("0 5 7 \r\n1\r\n2 \r\n3 7\r\n")
    assert get_pairs(read(path, layout="lists")) == {("0", "5"), ("0", "7"), ("3", "7")}


def generate_rows(random, layout, has_header, format_id):
    """Return random interactions as rows of a layout, and their pairs."""
    user_count, item_count = random.integers(3, 12), random.integers(4, 15)
    length = random.integers(2, item_count) if random.random() < 0.5 else None
    user_items = {
        format_id("u", user): random.permutation(item_count)[
            : length or random.integers(2, item_count)
        ]
        for user in range(user_count)
    }
    names = [format_id("i", item) for item in range(item_count)]
    if layout == "wide" and not has_header:
        names = [str(index + 1) for index in range(item_count)]
    pairs = {(user, names[item]) for user, items in user_items.items() for item in items}
    if layout == "pairs":
        extra_columns = [["3"], ["3", "1700000000"], []][random.integers(3)]
        header = ["user", "item", "rating", "timestamp"][: 2 + len(extra_columns)]
        rows = [[*pair, *extra_columns] for pair in random.permutation(sorted(pairs)).tolist()]
    elif layout == "lists":
        header = ["user", "items"]
        rows = [[user, *(names[item] for item in items)] for user, items in user_items.items()]
    else:
        header = ["user", *names]
        cells = {
            user: np.isin(range(item_count), items).astype(int)
            for user, items in user_items.items()
        }
        rows = [[user, *map(str, row)] for user, row in cells.items()]
    return [header, *rows] if has_header else rows, pairs


ID_FORMATTERS = [
    lambda _, number: str(number),
    lambda _, number: f"{number + 100}.0",
    lambda _, number: f"{number:04}",
    lambda _, number: str(10**17 + 7919 * number),
    lambda kind, number: f"{kind}{number}",
    lambda kind, number: f"{kind}é{'abcdefghijklmnop'[number]}",
]


@pytest.mark.parametrize("layout", ["pairs", "lists", "wide"])
def test_read_round_trips_random_table_or_names_option(layout):
    random, success_count = np.random.default_rng(0), 0
    for _ in range(60):
        has_header = bool(random.integers(2))
        rows, pairs = generate_rows(random, layout, has_header, random.choice(ID_FORMATTERS))
        separator = random.choice([",", ";", "\t", " ", "|", "::"])
        quote, start, end = (
            str(random.choice(e)) for e in (["", '"'], ["", "\ufeff"], ["\n", "\r\n"])
        )
        text = start + "".join(
            separator.join(quote + cell + quote for cell in row) + end for row in rows
        )
        assert get_pairs(read(write_file(text), layout=layout, header=has_header)) == pairs, text
        for keys in ({}, {"layout": layout}):
            try:
                assert get_pairs(read("f.csv", **keys)) == pairs, text
                success_count += 1
            except CofiError as error:
                assert re.search("(layout|header)=", str(error)), text
    assert success_count >= (115 if layout == "pairs" else 55)
