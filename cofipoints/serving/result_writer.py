"""Writes result batches as Parquet, or as CSV with spreadsheet formulas escaped."""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from cofipoints.data.id_mapping import EncodedColumn
from cofipoints.errors import CofiError, ConfigError
from cofipoints.io.csv_writer import write_rows
from cofipoints.progress import Watcher
from cofipoints.serving.result_table import ResultBatch, ResultColumn, convert_ids_to_arrow
from cofipoints.utils.escaping import escape_control_characters, escape_formulas
from cofipoints.utils.file_writer import Writer, is_stream

_PARQUET_SUFFIXES = (".parquet", ".pq")
_CSV_SUFFIXES = (".csv", ".txt", "")
_MAX_HEADER_LENGTH = 1 << 16


def encode_frame(frame: pd.DataFrame) -> ResultBatch:
    """Return `frame` as one batch, in which all but NumPy numbers are dictionary-encoded."""
    return {
        str(name): column.to_numpy()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        else EncodedColumn(*column.factorize())
        for name, column in frame.items()
    }


def write_result_file(
    writer: Writer,
    path: Path,
    leading_columns: tuple[str, ...],
    batches: Iterable[ResultBatch],
    raw: bool,
    watcher: Watcher,
) -> None:
    """Write `batches` as Parquet or CSV, according to the suffix of `path`.

    An existing file is replaced only if it starts with `leading_columns`, and `batches` has all
    of its other columns except `because`.
    """
    suffix = path.suffix.lower()
    if suffix not in _PARQUET_SUFFIXES + _CSV_SUFFIXES and not is_stream(path):
        raise ConfigError(f"cannot write {path}: give a name that ends in .csv or .parquet")
    writer.check_writable(
        path,
        lambda existing: (
            tuple(_read_column_names(existing)[: len(leading_columns)]) == leading_columns
        ),
    )
    batches = iter(batches)
    first_batch = next(batches)
    batches = chain([first_batch], batches)
    with writer.open_atomic(path, partial(_check_no_column_lost, list(first_batch))) as file:
        if suffix in _PARQUET_SUFFIXES:
            _write_parquet(file, batches)
        else:
            write_csv(file, batches, raw, watcher)


def _read_column_names(path: Path) -> list[str]:
    try:
        return list(parquet.read_schema(path).names)
    except pa.ArrowException:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            return next(csv.reader(file.read(_MAX_HEADER_LENGTH).splitlines(keepends=True)))


def _check_no_column_lost(new_names: list[str], path: Path) -> bool:
    known_names = {*new_names, *(f"'{name}" for name in new_names), "because"}
    if lost_names := [name for name in _read_column_names(path) if name not in known_names]:
        raise CofiError(
            f"{path} exists, and has the column {lost_names[0]!r}, which this command does not "
            "write; move the file, or give another --out"
        )
    return True


def _write_parquet(file: BinaryIO, batches: Iterator[ResultBatch]) -> None:
    tables = (
        pa.table({name: _convert_to_arrow(column) for name, column in batch.items()})
        for batch in batches
    )
    first_table = next(tables)
    with parquet.ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _convert_to_arrow(column: ResultColumn) -> pa.Array:
    if not isinstance(column, EncodedColumn):
        return pa.array(column)
    return convert_ids_to_arrow(column.values).take(pa.array(column.codes, mask=column.codes < 0))


def write_csv(file: BinaryIO, batches: Iterable[ResultBatch], raw: bool, watcher: Watcher) -> None:
    """Write CSV. Unless `raw`, escape formulas, and on a terminal also control characters."""
    has_escaped = False

    def escape_column(column: ResultColumn) -> ResultColumn:
        nonlocal has_escaped
        if raw or not isinstance(column, EncodedColumn) or column.values.dtype.kind in "iuf":
            return column
        codes, values = _drop_unused_values(column)
        strings = pd.Series(values.astype(str)).fillna("")
        escaped = escape_formulas(
            strings.map(escape_control_characters).astype(str) if file.isatty() else strings
        )
        has_escaped |= not escaped.equals(strings)
        return EncodedColumn(codes, pd.Index(escaped))

    for batch_index, batch in enumerate(batches):
        if batch_index == 0:
            header = (EncodedColumn(np.zeros(1, int), pd.Index([name])) for name in batch)
            write_rows(file, map(escape_column, header), ",")
        write_rows(file, map(escape_column, batch.values()), ",")
    file.flush()
    if has_escaped:
        watcher.note(
            "Escaped formulas or control characters in some values; --raw leaves them unchanged"
        )


def _drop_unused_values(column: EncodedColumn) -> EncodedColumn:
    is_used = np.zeros(len(column.values) + 1, bool)  # the last is for the code -1
    is_used[column.codes] = True
    new_codes = np.append(np.cumsum(is_used[:-1]) - 1, -1)
    return EncodedColumn(new_codes[column.codes], column.values[is_used[:-1]])
