"""Converts tables with one row for each user to columns with one row for each pair."""

import re
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from cofipoints.errors import ConfigError, DataError
from cofipoints.io.columns import parsing
from cofipoints.io.columns.encoded_column import NULL, Columns, SourceColumn, filter_rows
from cofipoints.io.schema import column_aliases, inference, validation
from cofipoints.io.tables import csv_dialect, dataframe_table
from cofipoints.io.tables.base import Header, Table
from cofipoints.io.tables.text_stream import TextStream

_LIST_ELEMENT = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,;|\[\]{}]+)""")
_TOTAL_LABELS = ["All", "Total", "Grand Total"]  # the margins of a pivot table


def read_item_lists(content: Table | TextStream) -> Columns:
    """Return the pairs of the layouts `lists` and `baskets`."""
    if isinstance(content, TextStream):
        return _read_lines(content)
    header = content.header
    indices = {"user": _find_user_column(header)} if header.source.layout == "lists" else {}
    item_indices = header.get_unused_columns(indices)
    if len(item_indices) == 1 and indices:
        return _split_item_lists(content.encode_columns(indices | {"item": item_indices[0]}))
    items = _stack_columns(content, item_indices, "item")
    row_count = len(items) // len(item_indices)
    users = content.encode_columns(indices).get("user") or _number_rows(row_count, 1)
    columns = {"user": users.take_rows(np.arange(len(items)) % row_count), "item": items}
    return _split_item_lists(columns, is_enabled=len(item_indices) == 1)


def _read_lines(stream: TextStream) -> Columns:
    source, has_users = stream.source, stream.source.layout == "lists"
    if source.user not in (None, 1):
        raise ConfigError(f"{source.path}: with the layout lists, the user is the first field")
    head = re.sub(r'(?m)^# .*|"[^"\n]*"', "", "".join(stream.head))
    separator = source.separator or next((s for s in csv_dialect.SEPARATORS if s in head), " ")
    lines = ("" if line.startswith("# ") else line for line in stream.iterate_lines())
    rows = list(csv_dialect.split_rows(lines, separator, source.quotes))
    first_fields = rows[0].fields if rows else []
    has_alias = column_aliases.find_by_alias("user" if has_users else "item", first_fields[:1])
    if source.header or (source.header is None and has_alias):
        rows = [row for row in rows if row.fields != first_fields]

    def locate_row(row: int) -> str:
        return f"{source.path}, line {rows[row].line_number}"

    ids = [row.fields[0] if has_users else str(number) for number, row in enumerate(rows, start=1)]
    users = SourceColumn.from_arrow("user", pa.chunked_array([ids], pa.string()), locate_row)
    item_lists = [row.fields[has_users:] for row in rows]
    columns = _flatten_lists(users, item_lists)
    return _split_item_lists(columns, is_enabled=max(map(len, item_lists), default=0) == 1)


def _number_rows(row_count: int, first_id: int) -> SourceColumn:
    rows = np.arange(row_count)
    return SourceColumn("user", rows, pd.Index(rows + first_id), lambda row: f"row {row + 1}")


def _flatten_lists(users: SourceColumn, item_lists: list[list[str]]) -> Columns:
    users = users.take_rows(np.repeat(np.arange(len(users)), list(map(len, item_lists))))
    ids = pa.chunked_array([list(chain.from_iterable(item_lists))], pa.large_string())
    return {"user": users, "item": SourceColumn.from_arrow("item", ids, users.locate_row)}


def _split_item_lists(columns: Columns, is_enabled: bool = True) -> Columns:
    """Drop the empty cells, and split the cells that hold lists of items if `is_enabled`."""
    columns = filter_rows(columns, columns["item"].codes != NULL)
    cells = columns["item"].values.astype(str)
    if not is_enabled or not cells.str.fullmatch(validation.ITEM_LIST_PATTERN).any():
        return columns
    matches = map(_LIST_ELEMENT.findall, cells[columns["item"].codes])
    return _flatten_lists(columns["user"], [list(map("".join, groups)) for groups in matches])


def read_wide_table(table: Table) -> Columns:
    """Return the non-zero cells of a table with a row for each user and a column for each item."""
    header, source = table.header, table.header.source
    user_index = _find_user_column(header)
    item_indices = [index for index in range(header.column_count) if index != user_index]
    users = table.encode_columns({"user": user_index})["user"]
    is_named = source.user is not None or source.find_columns("user", header.names)
    if not is_named and len(users.values) < len(users) and parsing.are_booleans(users.values):
        users = _number_rows(len(users), 0)  # a matrix without IDs
        item_indices = list(range(header.column_count))
    cells = _stack_columns(table, item_indices, "cell")
    if header.names and header.names[item_indices[-1]] in users.values.intersection(_TOTAL_LABELS):
        label = header.get_label(item_indices[-1])
        raise DataError(f"{source.path}: the row and the column {label} hold totals; remove them")
    cells = cells.nullify_values(parsing.is_null_marker(cells.values))
    nonzero = np.flatnonzero(parsing.parse_numbers(cells))
    item_rows, user_rows = np.divmod(nonzero, len(users))
    ids = dataframe_table.convert_from_pandas(pd.Index([table.labels[i] for i in item_indices]))
    items = SourceColumn.from_arrow("item", ids, lambda _: f"{source.path}, the header")
    columns = {"user": users.take_rows(user_rows), "item": items.take_rows(item_rows)}
    roles = ["cell"] if source.min_rating is None else ["cell", "rating"]
    return columns | dict.fromkeys(roles, cells.take_rows(nonzero))


def _find_user_column(header: Header) -> int:
    is_named = header.source.user or header.source.find_columns("user", header.names)
    return inference.find_column(header, "user") if is_named else 0


def _stack_columns(table: Table, indices: list[int], role: str) -> SourceColumn:
    if not indices:
        raise DataError(f"{table.header.source.path}: found no item column")
    arrays = table.read_arrays(indices)
    stacked = pa.chunked_array([c for array in arrays for c in array.chunks], arrays[0].type)
    row_count = len(arrays[0])
    return SourceColumn.from_arrow(role, stacked, lambda cell: table.locate_row(cell % row_count))
