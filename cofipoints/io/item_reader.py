"""Reads lists of item IDs and item metadata tables."""

import re
from os import PathLike
from typing import Any

import pandas as pd

from cofipoints.data.id_mapping import get_indices, normalize_id, sort_ids
from cofipoints.errors import DataError
from cofipoints.io.columns import parsing
from cofipoints.io.columns.encoded_column import NULL, filter_rows
from cofipoints.io.schema.column_aliases import find_by_alias, find_by_name
from cofipoints.io.tables.base import Table
from cofipoints.io.tables.csv_dialect import MAX_TITLE_LINES, SEPARATORS, split_rows
from cofipoints.io.tables.format_detection import convert_to_table, open_input
from cofipoints.io.tables.text_stream import TextStream
from cofipoints.progress import SILENT, Watcher

_NO_IDS = pd.Index([], dtype=str)


def is_table(data: Any) -> bool:
    """Return whether `data` is a path or a frame, rather than an iterable of IDs."""
    return isinstance(data, str | PathLike) or "columns" in dir(data)


def read_item_ids(data: Any, known_ids: pd.Index = _NO_IDS) -> pd.Index:
    """Return the distinct IDs of an iterable, a text file or a table. `known_ids` locates them."""
    if not is_table(data):
        if not pd.api.types.is_list_like(data):
            raise DataError(f"expected a path or some item ids, not {type(data).__name__}")
        return pd.Index([normalize_id(item).strip() for item in data], dtype=str).unique()
    content = open_input(data, {})
    if isinstance(content, TextStream) and not _has_item_header(content):
        return _read_id_lines(content, known_ids)
    table = _open_item_table(content)
    if len(table.header.data_columns) > 1 and not _find_id_columns(table.header.names):
        raise DataError(f"{table.header.source.path}: which column holds the ids? Name it item")
    column = table.read_columns({"item": _select_id_column(table, known_ids)})["item"]
    return parsing.parse_ids(parsing.nullify_markers(column)).values


def read_item_table(data: Any, known_ids: pd.Index, watcher: Watcher = SILENT) -> pd.DataFrame:
    """Return a table's columns as text, indexed by the column with the most `known_ids`."""
    table = _open_item_table(open_input(data, {}))
    header, indices = table.header, {"item": _select_id_column(table, known_ids)}
    extras = {f"column{index + 1}": index for index in header.get_unused_columns(indices)}
    columns = table.read_columns(indices | extras)
    columns = filter_rows(columns, columns["item"].codes != NULL)
    codes, ids = sort_ids(parsing.parse_ids(columns["item"]))
    texts = {
        role: pd.Index([*map(normalize_id, columns[role].values), ""], dtype=str)[
            columns[role].codes
        ]
        for role in extras
    }
    frame = pd.DataFrame(texts, index=ids[codes].rename("item"))
    if header.names:
        frame.columns = [header.names[index] or role for role, index in extras.items()]
    if (is_repeat := frame.index.duplicated()).any():
        watcher.warn(
            f"{header.source.path}: {is_repeat.sum():,} rows repeat an item, such as "
            f"{str(frame.index[is_repeat][0])!r:.60}; each item's first row is used"
        )
    return frame[~is_repeat]


def _find_id_columns(names: list[str]) -> list[int]:
    return find_by_alias("item", names) + find_by_name("id", names)


def _select_id_column(table: Table, known_ids: pd.Index) -> int:
    names, indices = table.header.names, table.header.data_columns
    if not indices:
        raise DataError(f"{table.header.source.path}: there are no columns")

    def count_known_ids(index: int) -> int:
        return int(
            (get_indices(known_ids, table.encode_columns({"id": index})["id"].values) >= 0).sum()
        )

    fallback = sorted(indices, key=lambda index: not names[index]) if names else indices[:1]
    return max(_find_id_columns(names) or fallback, key=count_known_ids)


def _has_item_header(stream: TextStream) -> bool:
    """Return whether a text has a header of several columns, one of which is named for items."""
    return any(
        any(names[1:]) and _find_id_columns(names)
        for separator in SEPARATORS[:-1]
        for _, names in split_rows(stream.head[:MAX_TITLE_LINES], separator, None)
    )


def _open_item_table(content: Table | TextStream) -> Table:
    """Return a table, which has a header unless its first field holds a digit."""
    if isinstance(content, TextStream):
        starts_with_id = re.match(r"\s*[^\s,;|:]*\d", "".join(content.head[:MAX_TITLE_LINES]))
        has_header = _has_item_header(content) or not starts_with_id
        content.source = content.source.model_copy(update={"header": has_header})
    return convert_to_table(content)


def _read_id_lines(stream: TextStream, known_ids: pd.Index) -> pd.Index:
    """Return the IDs of a text, split at the separator that yields the most `known_ids`."""
    lines = [line.strip().rstrip(",;") for line in stream.iterate_lines()]

    def split_ids(separator: str) -> pd.DataFrame:
        rows = [row.fields for row in split_rows(lines, separator, None)]
        rows = rows[1:] if rows and _find_id_columns(rows[0][:1]) else rows
        cells = [(index, field) for row in rows for index, field in enumerate(row) if field]
        frame = pd.DataFrame(cells, columns=["column", "id"]).astype({"id": str})
        return frame.assign(is_known=get_indices(known_ids, pd.Index(frame["id"])) >= 0)

    separators = ["\x1f", *(s for s in SEPARATORS if any(s in line for line in lines))]
    cells = max(map(split_ids, separators), key=lambda frame: frame["is_known"].sum())
    columns = [column for _, column in cells.groupby("column")]
    if len(columns) > 1 and len(columns[0]) == len(columns[-1]) > 1:  # a table without a header
        for column in columns:
            is_id = column["is_known"].mean() >= 0.5 and column["id"].is_unique
            if not is_id and column["id"].str.fullmatch(r"[\d.]+").all():
                raise DataError(
                    f"{stream.source.path}: lines such as {max(lines, key=bool)!r:.60} may hold "
                    "ids or other numbers; add a header that names the id column item"
                )
        cells = pd.concat([column for column in columns if column["is_known"].any()])
    return pd.Index(cells["id"]).unique().rename(None)
