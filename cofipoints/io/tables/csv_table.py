"""Parses selected columns of delimited text with Arrow, and locates malformed rows."""

import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from cofipoints.errors import DataError
from cofipoints.io.columns.encoded_column import Columns, SourceColumn
from cofipoints.io.reader_options import format_advice
from cofipoints.io.tables import csv_dialect, csv_preprocessing, text_stream
from cofipoints.io.tables.base import Header, Sample, Table
from cofipoints.io.tables.csv_dialect import Row, detect_dialect, get_character_classes

_TEXT = pa.dictionary(pa.int32(), pa.string())
_INTEGER_ID = pa.uint32()  # hashed several times faster than its text
_TIME_TYPES = [pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
_UNPADDED_NUMBER = re.compile(r"(0|[1-9]\d*)?(\.\d*)?")
_SENTINEL = "\x03"  # an appended line, which only an unclosed quote includes in a field


class _ChunkReader(io.BytesIO):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def read(self, size: int | None = None) -> bytes:
        return next(self._chunks, b"")  # a chunk is smaller than Arrow's block size


class CsvTable(Table):
    """A table of delimited text."""

    def __init__(self, stream: text_stream.TextStream) -> None:
        self._stream, self._source = stream, stream.source
        self._separator, names, self._width, rows = detect_dialect(stream.head, stream.source)
        self._delimiter = self._separator.replace("::", "\x1f")  # Arrow takes one character
        self._skipped_lines = rows[0].line_number - 1
        self._rows = [row.fields for row in rows if len(row.fields) == self._width]
        ragged_count = len(rows) - len(self._rows)
        is_frequent = len(rows) < 5 or ragged_count > 1 + len(rows) // 20
        self._is_ragged = len(names) < 3 and (is_frequent or len(rows[0].fields) != self._width)
        self._has_open_quote = self._has_zero_prefix = False
        data_columns = [i for i in range(self._width) if any(row[i] for row in self._rows)]
        description = f"separator {self._separator!r}" + ("" if names else ", no header")
        self.labels = names or list(map(str, range(self._width)))
        self.header = Header(stream.source, description, names, self._width, data_columns)

    def read_sample(self) -> Sample:
        rows = [row for row in self._rows if row != self.header.names]
        return {i: pd.Index([r[i] for r in rows if r[i]], dtype=str) for i in range(self._width)}

    def encode_columns(self, indices: dict[str, int]) -> Columns:
        types = {index: self._select_type(role, index) for role, index in indices.items()}
        is_shared = len(types) < len(indices)  # a column has two roles
        arrays = self._parse_columns(dict.fromkeys(types, _TEXT) if is_shared else types)

        def encode_column(role: str) -> SourceColumn:
            array = arrays[indices[role]] if is_shared else arrays.pop(indices[role])
            column = SourceColumn.from_arrow(role, array, self.locate_row)
            return column if role == "time" else replace(column, values=column.values.astype(str))

        with ThreadPoolExecutor() as pool:
            return dict(zip(indices, pool.map(encode_column, indices), strict=True))

    def read_arrays(self, indices: list[int]) -> list[pa.ChunkedArray]:
        return list(self._parse_columns(dict.fromkeys(indices, pa.string())).values())

    def locate_row(self, row: int) -> str:
        rows = (r for r in self._iterate_rows(keep_blank=True) if len(r.fields) == self._width)
        match = next(islice(rows, row, None), None)
        return f"{self._source.path}, {f'line {match.line_number}' if match else f'row {row + 1}'}"

    def _select_type(self, role: str, index: int) -> pa.DataType:
        """Return a type that Arrow parses natively, if the first rows fit it."""
        candidates = _TIME_TYPES if role == "time" and not self._source.time_format else []
        if role in ("user", "item") and all(map(_UNPADDED_NUMBER.fullmatch, chain(*self._rows))):
            candidates = [_INTEGER_ID]
        for candidate in candidates:
            with suppress(pa.ArrowInvalid):
                return pa.array([row[index] or None for row in self._rows]).cast(candidate).type
        return _TEXT

    def _parse_columns(self, types: dict[int, pa.DataType]) -> dict[int, pa.ChunkedArray]:
        """Parse in parallel with `types`, and again as text if a later row rules that out."""
        table = self._parse_csv(types, is_multiline=False)
        if table is None or self._has_open_quote or self._has_zero_prefix:
            text_types = {i: kind if kind == pa.string() else _TEXT for i, kind in types.items()}
            table = self._parse_csv(text_types, is_multiline=True)
        if table is None or self._has_open_quote:
            self._validate_rows()
        if table is None:
            raise DataError(f"{self._source.path}: the text cannot be split into rows")
        return dict(zip(types, table.columns, strict=True))

    def _parse_csv(self, types: dict[int, pa.DataType], is_multiline: bool) -> pa.Table | None:
        def handle_invalid_row(row: csv.InvalidRow) -> str:
            return "skip" if csv_dialect.is_blank(row.text.split(self._delimiter)) else "error"

        named_types = {str(index): column_type for index, column_type in types.items()}
        with suppress(pa.ArrowInvalid):
            return csv.read_csv(
                _ChunkReader(self._iterate_chunks(_INTEGER_ID in types.values())),
                csv.ReadOptions(column_names=[*map(str, range(self._width))], block_size=1 << 24),
                csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=False if self._source.quotes is False else '"',
                    newlines_in_values=is_multiline,
                    invalid_row_handler=handle_invalid_row,
                ),
                csv.ConvertOptions(
                    column_types=named_types,
                    include_columns=list(named_types),
                    null_values=[""],
                    check_utf8=False,  # the stream has checked it
                ),
            )
        return None

    def _iterate_chunks(self, has_integer_ids: bool) -> Iterator[bytes]:
        for chunk in self._stream.iterate_chunks(self._stream.head[: self._skipped_lines]):
            if self._separator == "::":
                chunk = chunk.replace(b"::", b"\x1f")
            elif self._separator == " ":
                chunk = csv_preprocessing.collapse_whitespace(chunk)
            if self._source.quotes is not False:
                self._has_open_quote |= csv_preprocessing.has_open_quote(chunk, self._delimiter)
            if has_integer_ids:
                self._has_zero_prefix |= csv_preprocessing.has_zero_prefix(chunk, self._delimiter)
            yield chunk

    def _iterate_rows(self, keep_blank: bool = False) -> Iterator[Row]:
        data_lines = islice(self._stream.iterate_lines(), self._skipped_lines, None)
        lines = chain([""] * self._skipped_lines, data_lines, [_SENTINEL])
        return csv_dialect.split_rows(lines, self._separator, self._source.quotes, keep_blank)

    def _validate_rows(self) -> None:
        for row in (row for row in self._iterate_rows() if row.fields != [_SENTINEL]):
            if cause := self._describe_quote_error(row.fields):
                advice = f"If quotes are plain text, {format_advice('quotes=false')}"
                raise DataError(f"{self._source.path}, line {row.line_number}: {cause}. {advice}")
            if len(row.fields) != self._width:
                expected = f"the other rows have {self._width}"
                raise csv_dialect.create_width_error(self._source, row, expected, self._is_ragged)

    def _describe_quote_error(self, fields: list[str]) -> str | None:
        if fields == ["\n"] or _SENTINEL in fields[-1]:
            return "a quote opens and never closes"
        _, *inner_lines = re.split(r"\r\n?|\n", self._delimiter.join(fields))
        if inner_lines and not self._source.quotes and all(map(self._resembles_row, inner_lines)):
            return "a quoted field contains lines that resemble rows (quotes=true accepts that)"
        return None

    def _resembles_row(self, line: str) -> bool:
        first, *others = line.split(self._delimiter)
        is_similar = get_character_classes(first) == get_character_classes(self._rows[0][0])
        return not line or (len(others) + 1 >= self._width and " " not in first and is_similar)
