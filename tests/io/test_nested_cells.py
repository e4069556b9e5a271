"""Tables whose cells, rows or labels are not one id value."""

import pandas as pd
import pytest
from support.reader_fixtures import INTERACTIONS, get_pairs, write_file

from cofipoints.errors import CofiError
from cofipoints.io.interaction_reader import read

EXPECTED_PAIRS = {("1", "7"), ("1", "a8"), ("2", "9")}


@pytest.mark.parametrize("cells", [[[7, "a8"], [9]], [frozenset([7, "a8"]), 9]])
def test_read_flattens_collections_in_item_cells(cells):
    assert get_pairs(read(pd.DataFrame({"user": [1, 2], "item": cells}))) == EXPECTED_PAIRS


@pytest.mark.parametrize("text", ["1\t7 a8\n2\t9 9\n", 'user,items\n1,[7]\n1,[a8]\n2,"[9, 9]"\n'])
def test_read_rejects_item_lists_without_layout(text):
    with pytest.raises(CofiError, match="layout=lists"):
        read(write_file(text))
    assert get_pairs(read(write_file(text), layout="lists")) == EXPECTED_PAIRS


def test_read_rejects_record_as_id():
    with pytest.raises(CofiError, match="holds a record"):
        read(write_file('{"user": 1, "item": {"id": 7, "place": 1}}\n'))


def test_wide_layout_rejects_margins_and_column_levels():
    with pytest.raises(CofiError, match="'All' hold totals"):
        read(pd.crosstab(INTERACTIONS["user"], INTERACTIONS["item"], margins=True), layout="wide")
    with pytest.raises(CofiError, match="several levels"):
        read(INTERACTIONS.assign(n=1).pivot(index="user", columns="item"), layout="wide")


def test_read_rejects_ids_in_numbered_index():
    with pytest.raises(CofiError, match="reset_index"):
        read(INTERACTIONS.set_axis([0, 1], axis=1).groupby([0, 1]).size())
