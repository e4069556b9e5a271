"""Reader behaviour through `cofi fit` and `cofi recommend`."""

import io
import re
import shlex
import sqlite3
import warnings
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.reader_fixtures import DAYS, INTERACTIONS, PAIRS, get_pairs, write_file

import cofipoints
from cofipoints import read
from cofipoints.data.returns import subtract_returns

FIT = "--method", "poprank", "--no-assess", "--out", "m.npz"
CATALOG = "user,item\n1,007\n2,007\n2,008\n3,009\n4,A b\n"


def format_options(options):
    return [word for option in options for word in ("--read", option)]


def fit_model(data, *options, flags=()):
    path = write_file(data) if isinstance(data, pd.DataFrame) or "\n" in data else data
    run_cli("fit", path, *FIT, *format_options(options), *flags)
    return cofipoints.load("m.npz")


def get_fit_error(data, *options):
    path = write_file(data) if isinstance(data, pd.DataFrame) or "\n" in data else data
    return run_cli_expecting_error("fit", path, *FIT, *format_options(options))


def recommend_items(*arguments):
    output = run_cli("recommend", "m.npz", "-k", 99, *arguments).stdout
    return pd.read_csv(io.StringIO(output), dtype=str)["item"].tolist()


def get_times(events):
    return pd.to_datetime(events.pairs.event_columns.times).tolist()


@pytest.mark.parametrize("name", ["quantity", "Qty", "weight", "plays", "count"])
def test_fit_infers_weight_from_standard_name(name):
    text = f"user,item,{name}\na,tea,2\na,mug,-1\nb,tea,1\nb,mug,-3\nc,jam,1\nc,mug,0\n"
    fit_model(text)
    assert recommend_items("--user", "new") == ["tea", "jam"]
    assert read("f.csv").pairs.event_columns.weights.tolist() == [2, 1, 1]
    fit_model(text, "weight=none")
    assert recommend_items("--user", "new")[0] == "mug"


@pytest.mark.parametrize("negative", ["dislike", "remove_from_cart", "Refund"])
def test_fit_excludes_negative_event_types(negative):
    fit_model(f"user,item,event_type\n1,a,purchase\n1,b,{negative}\n2,b,{negative}\n2,c,view\n")
    assert recommend_items("--user", 1) == ["c"]


def test_fit_lists_unknown_event_types_with_working_advice():
    error = get_fit_error("user,item,action\n1,a,purchase\n1,b,poke\n2,b,wink\n2,c,dislike\n")
    assert "unknown types: poke, wink" in error
    fit_model("f.csv", re.search(r"events=\S+", error)[0])
    assert recommend_items("--user", "new") == ["b", "a"]


def test_read_ignores_type_column_that_describes_items():
    assert len(read(write_file("user,item,type\n1,a,TV\n1,b,Movie\n"))) == 2


def test_fit_subtracts_returns_from_pair_amount():
    fit_model("user,item,quantity\n1,a,5\n1,a,-5\n1,b,1\n2,a,1\n2,b,2\n", flags=["--repeats"])
    assert recommend_items("--user", 1) == ["b"]


def test_return_cancels_latest_earlier_purchases_except_before_time_split():
    frame = pd.DataFrame({"user": 1, "item": 1, "qty": [-9, 4, 2, -3, 7], "date": DAYS[:5]})
    events = read(frame)
    assert (events.pairs.event_columns.weights.tolist(), get_times(events)) == (
        [3, 7],
        list(DAYS[[1, 4]]),
    )
    assert read(frame, timed=True).pairs.event_columns.weights.tolist() == [4, 2, 7]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-5, 5)), min_size=1, max_size=30))
def test_subtract_returns_matches_stack_simulation(rows):
    pairs, amounts = np.array(rows).T
    stacks = {pair: [] for pair in pairs}
    for row, (pair, amount) in enumerate(rows):
        stack = stacks[pair]
        stacks[pair] = stack + [row] * amount if amount >= 0 else stack[:amount]
    expected = [stacks[pair].count(row) for row, pair in enumerate(pairs)]
    assert subtract_returns(pairs, amounts / 10, np.arange(len(rows))) * 10 == pytest.approx(
        expected
    )


def test_fit_excludes_negative_matrix_cells():
    cells = np.array([[1, -1, 0], [0, 1, 1]])
    for events in (
        read(sparse.csr_array(cells)),
        read(pd.DataFrame(cells).rename_axis("user"), layout="wide"),
    ):
        assert cofipoints.fit(events, "poprank").recommend(0)["item"].tolist() == [2]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("Who,What,Units,Grade\nada,a,-1,5\nada,b,1,1\nada,c,1,5\n", "c"),
        ("note,GRADE,units,what,who\nx,5,-1,a,ada\n,1,1,b,ada\n,5,1,c,ada\n", "c"),
        ("User,Item,Rating\nada,a,5\nada,b,1\n", "ac"),
        ("item,user\nb,ada\n", "abc"),
        ("ada,a,-1,5\nada,b,1,5\n", "bc"),
        ("ada,b\n", "abc"),
        ("ada,b,2\n", "ac"),
        ("ada,b,2024-01-31\n", "abc"),
    ],
)
def test_history_uses_stored_options_by_column_name(history, expected):
    options = "user=Who", "item=What", "weight=Units", "rating=Grade", "min_rating=4"
    fit_model("Who,What,Units,Grade\n1,a,1,5\n1,b,2,4\n2,c,1,5\n", *options, flags=["--repeats"])
    assert "".join(recommend_items("--history", write_file(history, "h.csv"))) == expected


def test_history_uses_stored_date_order():
    schema = fit_model(INTERACTIONS.assign(date=DAYS.strftime("%d/%m/%Y"))).seen.schema
    for date in ("02/07/2021", "2021-07-02", 1625184000):
        history = pd.DataFrame({"user": [1], "item": [101], "Date": [date]})
        assert get_times(read(history, reference_schema=schema)) == [pd.Timestamp("2021-07-02")]


def test_history_uses_schema_of_format_2_model():
    schema = cofipoints.load(ROOT / "tests/format-2/blend/next.npz").seen.schema
    history = write_file("Quantity,Item,User\n3,1001,ada\n-1,1002,ada\n")
    assert read(history, reference_schema=schema).pairs.event_columns.weights.tolist() == [3]


def test_history_skips_plausibility_checks():
    model = fit_model("user,item\n1,A1|XL\n1,b\n2,b\n")
    assert recommend_items("--history", write_file("user,item\nada,A1|XL\n", "h.csv")) == ["b"]
    history = pd.DataFrame({"user": ["ada"], "item": ["A1|XL"]})
    assert model.recommend(history=history)["item"].tolist() == ["b"]


@pytest.mark.parametrize("value", ["", "9999-12-31", "now", "today", "NULL"])
def test_fit_rejects_or_skips_invalid_timestamp(value):
    text = INTERACTIONS.assign(date=DAYS).to_csv(index=False) + f"1,200,{value}\n"
    assert re.search("line 34: the time .*skip_missing=true", get_fit_error(text))
    seen = fit_model(text, "skip_missing=true", flags=["--repeats"]).seen
    assert sorted(get_times(seen)) == list(DAYS)
    assert "200" not in recommend_items("--user", 2)


def test_skip_missing_rejects_second_date_format():
    text = "user,item,date\n" + "1,a,2024-01-13\n" * 30 + "2,b,14/01/2024\n"
    assert "line 32: the time '14/01/2024' does not match" in get_fit_error(
        text, "skip_missing=true"
    )


MOMENTS = DAYS + pd.Timedelta("16:47:00")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (MOMENTS.strftime("%m/%d/%y %H:%M"), MOMENTS),
        (MOMENTS.strftime("%Y-%m-%d %I:%M %p"), MOMENTS),
        (MOMENTS.strftime("%Y-%m-%d %H:%M:%S CET"), MOMENTS - pd.Timedelta("1h")),
        (MOMENTS.strftime("%a %b %d %H:%M:%S PDT %Y"), MOMENTS + pd.Timedelta("7h")),
        (MOMENTS.strftime("%B %d, %Y"), DAYS),
        (DAYS.strftime("%d-%b-%y"), DAYS),
        (DAYS.strftime("%d%m%Y"), DAYS),
    ],
)
def test_fit_reads_unambiguous_date_formats(values, expected):
    seen = fit_model(INTERACTIONS.assign(date=values), flags=["--repeats"]).seen
    assert sorted(get_times(seen)) == list(expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (MOMENTS.strftime("%d/%m/%y %H:%M"), MOMENTS),
        (DAYS.strftime("%y%m%d"), DAYS),
        ((DAYS - pd.Timestamp("1899-12-30")).days, DAYS),
    ],
)
def test_fit_gives_working_advice_for_ambiguous_dates(values, expected):
    words = shlex.split(get_fit_error(INTERACTIONS.assign(date=values)).partition("; give ")[2])
    options = [word for word in words if word.startswith("time_format=")]
    models = [fit_model("f.csv", option, flags=["--repeats"]) for option in options]
    assert list(expected) in [sorted(get_times(model.seen)) for model in models]


def test_fit_rejects_mixed_units_beside_zero():
    text = "user,item,timestamp\n1,a,1735750065\n2,a,0\n2,b,1736626998000\n3,b,1737144882\n"
    assert re.search("line 4: .*another unit.*time_format", get_fit_error(text))


def test_read_converts_periods_to_their_start():
    frame = INTERACTIONS.assign(date=DAYS.to_period("D"))
    frame.to_parquet("f.parquet")
    for data in (frame, "f.parquet"):
        assert sorted(get_times(read(data))) == list(DAYS)


def test_fit_rejects_int96_beyond_range():
    dates = pa.array(np.array(["2024-01-01", "9999-12-31"], "datetime64[us]"))
    table = pa.table({"user": [1, 2], "item": [1, 2], "date": dates})
    pq.write_table(table, "f.parquet", use_deprecated_int96_timestamps=True)
    assert "row 2: the time '9999-12-31" in get_fit_error("f.parquet")


def test_threaded_reads_leave_warning_filters_unchanged():
    frame = INTERACTIONS.assign(date=DAYS.strftime("%d/%m/%Y"))
    expected = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert {len(events) for events in pool.map(read, [frame] * 16)} == {len(PAIRS)}
    assert warnings.filters == expected


@pytest.mark.parametrize("scale", [1, 10**25])
def test_fit_preserves_decimal_ids(scale):
    users = pa.array([Decimal(0), Decimal(10 * scale), Decimal(7)], pa.decimal128(38, 10))
    pq.write_table(pa.table({"user": users, "item": list("abc")}), "f.parquet")
    fit_model("f.parquet")
    assert recommend_items("--user", 0) == ["b", "c"]
    assert recommend_items("--user", 10 * scale) == ["a", "c"]


def test_fit_preserves_ids_of_parquet_partitions_and_mixed_schemas():
    for user, items in {"007": [7, 8], "7": ["007"]}.items():
        Path(f"parts/user={user}").mkdir(parents=True)
        pq.write_table(pa.table({"item": items}), f"parts/user={user}/0.parquet")
    fit_model("parts")
    assert recommend_items("--user", "007") == ["007"]
    assert recommend_items("--user", "7") == ["7", "8"]


def test_fit_treats_null_among_text_ids_as_missing():
    text = "user,item\nC1,a\nNULL,a\nNULL,c\nC2,b\n"
    assert "line 3: the user is missing" in get_fit_error(text)
    fit_model(text, "skip_missing=true")
    assert recommend_items() == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("user,item\n1,4.00642E+12\n2,4.00641E+12\n", "line 2: .* was rounded"),
        (
            "Name,Email,Lineitem sku,Billing Address1\n"
            + "".join(f"#100{n},c{n}@example.com,TEA-{n},{n} Example Road\n" for n in range(6)),
            "user=NAME.*item=NAME",
        ),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:07\nsize 12\n", "Git LFS pointer"),
        ("".join(f"{'ab'[n % 2]},u{n},i{n % 7}\n" for n in range(30)), "only 2 distinct.*user="),
        (
            "user,item,rating,timestamp\n1,1,4,1700000000\n2,1,4,1700000000,1\n3,1,4,1700000000\n",
            "line 3: 5 columns, but the other rows have 4$",
        ),
    ],
    ids=["rounded-ids", "shop-export", "lfs-pointer", "few-users", "one-ragged-row"],
)
def test_fit_names_cause_of_unusable_file(text, pattern):
    assert re.search(pattern, get_fit_error(text))


@pytest.mark.parametrize("is_padded", [False, True])
def test_baskets_layout_is_advised_and_numbers_lines_from_one(is_padded):
    baskets = ["tea,jam,bread,milk", "rice,beans", "tea,milk", "soap,rice,jam", "rice,jam"]
    text = "".join(line + "," * (3 - line.count(",")) * is_padded + "\n" for line in baskets)
    assert "layout=baskets" in get_fit_error(text)
    expected = {(str(n + 1), item) for n, line in enumerate(baskets) for item in line.split(",")}
    assert get_pairs(fit_model(text, "layout=baskets").seen) == expected
    assert set(recommend_items("--user", 1)) == {"rice", "beans", "soap"}
    frame = pd.DataFrame([line.split(",") for line in baskets])
    assert get_pairs(read(frame, layout="baskets")) == expected


def test_fit_advises_session_column_for_missing_users():
    text = "session_id,user_id,item\ns1,,a\ns1,,b\ns2,5,a\n"
    assert "user=session_id" in get_fit_error(text)
    fit_model(text, "user=session_id")
    assert recommend_items("--user", "s2") == ["b"]


def test_fit_reads_zstandard_and_reports_damage():
    Path("f.csv.zst").write_bytes(zstd.compress(CATALOG.encode()))
    fit_model("f.csv.zst")
    assert recommend_items("--user", 2) == ["009", "A b"]
    Path("f.csv.zst").write_bytes(b"damaged")
    assert "cannot read f.csv.zst" in get_fit_error("f.csv.zst")


def test_fit_rejects_database():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.execute("create table orders (user, item)")
    assert "databases are not supported" in get_fit_error("shop.sqlite")


def test_read_collects_polars_lazy_frame():
    model = cofipoints.fit(pl.from_pandas(INTERACTIONS).lazy(), "poprank")
    assert get_pairs(model.seen) == PAIRS
    assert set(model.recommend(only=pl.LazyFrame({"item": [101]}))["item"]) == {101}


@pytest.mark.parametrize(
    ("columns", "expected_seconds"),
    [
        ({"invoice": [5, 5, 6, 5], "timestamp": [1, 3, 2, 9]}, [3, 3, 2, 9]),
        ({"invoice": [10, 10, 9, 11]}, [10, 10, 9, 11]),
        ({"invoice": ["z", "z", "a", "m"]}, [1, 1, 2, 3]),
    ],
)
def test_basket_option_gives_events_one_timestamp(columns, expected_seconds):
    frame = pd.DataFrame({"user": [1, 1, 1, 2], "item": list("abcd"), **columns})
    seen = fit_model(frame, "basket=invoice", flags=["--repeats"]).seen
    assert (seen.pairs.event_columns.times // 10**9).tolist() == expected_seconds


def test_history_baskets_follow_training_baskets():
    frame = pd.DataFrame({"user": 1, "item": [1, 2], "invoice": ["z", "a"]})
    history = read(frame.assign(invoice="b"), reference_schema=read(frame, basket="invoice").schema)
    assert history.pairs.event_columns.times.tolist() == [3 * 10**9] * 2


def test_order_number_is_time_only_without_timestamps():
    frame = pd.DataFrame({"user": 1, "order_number": [1, 45000], "item": [1, 2]})
    assert read(write_file(frame), timed=True).pairs.times.tolist() == [10**9, 45000 * 10**9]
    assert get_times(read(frame.assign(date=DAYS[:2]))) == list(DAYS[:2])


@pytest.mark.parametrize(
    "text",
    [
        "product,id\nTea,007\nMilk,009\n",
        "007,009\n",
        "007 009\n",
        "007;x\n009\n",
        "007,Tea\n009,Jam\n",
    ],
)
def test_deny_list_reads_every_id(text):
    fit_model(CATALOG)
    assert recommend_items("--user", "new", "--except", write_file(text, "deny.txt")) == [
        "008",
        "A b",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7\n9\n", "no item of `except`"),
        ("008\n9\n", "leading zeros"),
        ("007,3\n009,3\n", "header"),
    ],
)
def test_deny_list_rejects_ids_that_do_not_match(text, cause):
    fit_model(CATALOG)
    assert cause in run_cli_expecting_error(
        "recommend", "m.npz", "--except", write_file(text, "deny.txt")
    )


def test_empty_only_file_is_rejected_and_output_is_kept():
    fit_model(CATALOG)
    run_cli("recommend", "m.npz", "--out", "lists.csv")
    expected = Path("lists.csv").read_text()
    error = run_cli_expecting_error(
        "recommend", "m.npz", "--only", write_file("", "only.txt"), "--out", "lists.csv"
    )
    assert "holds no item id" in error
    assert Path("lists.csv").read_text() == expected


@pytest.mark.parametrize("filters", [{"only": ["007", "x"]}, {"except_": ["x"]}])
def test_recommend_warns_of_unknown_filter_ids_without_watcher(filters):
    model = fit_model(CATALOG)
    with pytest.warns(UserWarning, match="does not know x") as caught:
        model.recommend(3, **filters)
    assert caught[0].filename == __file__


def test_explain_joins_item_table_for_because_item():
    model = cofipoints.fit(write_file(CATALOG), "item-knn")
    titles = write_file("item,title\n007,Tea\n008,Jam\n009,Mug\nA b,Pot\n", "titles.csv")
    rows = model.recommend(
        ["1", "new"], k=1, explain=True, items=titles, watcher=cofipoints.Watcher()
    )
    assert rows[["title", "because_title"]].fillna("").to_numpy().tolist() == [
        ["Jam", "Tea"],
        ["Tea", ""],
    ]


def test_history_matches_integer_ids_with_thousands_separators():
    fit_model("user,item\n1,1001\n1,1002\n")
    assert recommend_items("--history", write_file('user,item\na,"1,001"\n', "h.csv")) == ["1002"]
