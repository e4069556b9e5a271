import pandas as pd
import polars as pl
import pytest
from support.reader_fixtures import write_file

from cofipoints.errors import CofiError
from cofipoints.io.item_reader import read_item_ids, read_item_table
from cofipoints.io.recommendation_reader import read_recommendations

LISTS = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 9], "rank": [2, 1, 1, 2]})


def test_read_lists_orders_by_rank_then_score_then_row():
    assert read_recommendations(write_file(LISTS.assign(score=0))).order.tolist() == [2, 1, 1, 2]
    scored = LISTS.drop(columns="rank").assign(score=[0.5, 0.5, 1, 2])
    assert read_recommendations(write_file(scored)).order.tolist() == [-0.5, -0.5, -1, -2]
    users, items, order = read_recommendations(write_file(LISTS[["user", "item"]], header=False))
    assert users.values[users.codes].tolist() == ["1", "1", "2", "2"]
    assert items.values[items.codes].tolist() == ["7", "8", "7", "9"]
    assert order.tolist() == [0, 1, 2, 3]


def test_read_lists_rejects_several_lists_per_user():
    both = pd.concat([LISTS.assign(tool="a"), LISTS.assign(tool="b", item=LISTS["item"] + 5)])
    with pytest.raises(CofiError, match=r"2 lists.*column 'tool'"):
        read_recommendations(write_file(both))
    with pytest.raises(CofiError, match=r"line 6: the rank '2' is repeated"):
        read_recommendations(write_file(both.drop(columns="tool")))
    with pytest.raises(CofiError, match=r"2 lists.*column 'tool'"):
        read_recommendations(write_file(both.rename(columns={"rank": "score"})))


@pytest.mark.parametrize(
    "text",
    [
        "007\nA b\n",
        "\ufeffsku\r\n007\r\n\r\n A b \r\n007",
        '"007"\n"A b"\n',
        ",item\n0,007\n1,A b\n",
        "stock,item_id\n3,007\n4,A b\n",
    ],
)
def test_read_item_ids_parses_text_files(text):
    assert read_item_ids(write_file(text)).tolist() == ["007", "A b"]


def test_read_item_ids_accepts_iterables_and_frames():
    for data in (
        [1, 2.0, "2"],
        iter("12"),
        [" 1", "2 "],
        pl.Series([1, 2]),
        pd.DataFrame({"item": [1, 2]}),
    ):
        assert read_item_ids(data).astype(str).tolist() == ["1", "2"]
    assert read_item_ids(write_file("")).empty


def parse_item_table(text):
    return read_item_table(write_file(text), pd.Index([1, 2]))


def test_read_item_table_preserves_text():
    table = parse_item_table('title,sku,price\n"=A, b",x,1.50\nNA,y,\nagain,x,2\n')
    assert table.to_dict("index") == {
        "x": {"title": "=A, b", "price": "1.50"},
        "y": {"title": "NA", "price": ""},
    }
    bare = parse_item_table("1::Salt (1995)::Drama\n2::Night Bus (1996)::Comedy\n")
    assert bare.loc["1"].tolist() == ["Salt (1995)", "Drama"]
    assert parse_item_table("code,name\n1,Salt\n2,Bus\n")["name"].tolist() == ["Salt", "Bus"]


@pytest.mark.parametrize(
    "text",
    [
        ",code,name\n0,2,Bus\n1,1,Salt\n",
        ",name\n2,Bus\n1,Salt\n",
        "name,code\nBus,2\nSalt,1\n",
        "id,product,name\n2,toy,Bus\n1,food,Salt\n",
    ],
)
def test_read_item_table_selects_column_with_known_ids(text):
    assert parse_item_table(text)["name"].to_dict() == {"1": "Salt", "2": "Bus"}


def test_read_item_ids_rejects_table_without_id_column():
    with pytest.raises(CofiError, match="which column"):
        read_item_ids(pd.DataFrame({"stock": [1, 1], "code": [7, 8]}))
