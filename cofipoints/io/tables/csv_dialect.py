"""Detects the separator, the header and the first data row from the first lines of a text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile
from typing import Literal, NamedTuple

from cofipoints.errors import DataError
from cofipoints.io.reader_options import InputSource, format_advice
from cofipoints.io.schema.column_aliases import find_by_alias

SEPARATORS = ["::", "\t", ",", ";", "|", " "]
MAX_TITLE_LINES = 30
LAYOUT_ADVICE = (
    f"{format_advice('layout=lists')} if each line is a user and their items, "
    "or layout=baskets if it holds only items"
)


class Row(NamedTuple):
    """The fields of a row, and the number of its first line."""

    line_number: int
    fields: list[str]


def split_rows(
    lines: Iterable[str], separator: str, quotes: bool | None, keep_blank: bool = False
) -> Iterator[Row]:
    """Yield the rows. An oversized field ends them with a row of one line break."""
    if separator == "::":
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    elif separator == " ":
        lines = ("" if line.startswith("# ") else " ".join(line.split()) + "\n" for line in lines)
    quoting: Literal[0, 3] = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    reader, line_number = csv.reader(lines, delimiter=separator, quoting=quoting), 1
    try:
        for fields in reader:
            if keep_blank or not is_blank(fields):
                yield Row(line_number, [field.strip(" \t\N{NO-BREAK SPACE}") for field in fields])
            line_number = reader.line_num + 1
    except csv.Error:
        yield Row(line_number, ["\n"])


def is_blank(fields: list[str]) -> bool:
    """Return whether a row is empty or a comment."""
    return not "".join(fields).strip(" \t") or (len(fields) == 1 and fields[0].startswith("# "))


def get_character_classes(value: str) -> tuple[bool, bool]:
    """Return whether a value has a digit, and whether it has a letter."""
    return any(map(str.isdigit, value)), any(map(str.isalpha, value))


def _get_modal_width(rows: list[Row]) -> tuple[int, float]:
    """Return the most frequent field count above 1, and the fraction of rows that have it."""
    counts = Counter(len(row.fields) for row in reversed(rows) if len(row.fields) > 1)
    return next(((width, count / len(rows)) for width, count in counts.most_common(1)), (0, 0))


def _is_table_row(row: Row, width: int) -> bool:
    """Return whether a row has `width` fields, and is not a title padded with separators."""
    is_series_header = width == 2 and not row.fields[0]  # as pandas writes it
    return len(row.fields) == width and (is_series_header or row.fields.count("") < width - 1)


def _score_as_header(fields: list[str], data_rows: list[Row]) -> int:
    """Count the words above columns with digits, less the fields that resemble their column."""
    score = 0
    for index, value in enumerate(fields):
        column = [row.fields[index] for row in data_rows if index < len(row.fields)]
        classes = {get_character_classes(other) for other in column if other}
        if value and classes and all(has_digit for has_digit, _ in classes):
            if not any(map(str.isalpha, value)):
                return 0
            score += -1 if get_character_classes(value) in classes else 1
    return max(score, 0)


def _split_sample(
    lines: list[str], separator: str, source: InputSource
) -> tuple[list[Row], Row | None]:
    """Return the rows, and the first row of about their width that names a user and an item."""
    skipped = len(list(takewhile(lambda line: line.startswith("# "), lines)))
    rows = list(split_rows([""] * skipped + lines[skipped:], separator, source.quotes))
    width = _get_modal_width(rows)[0]
    first_lines = (line.removeprefix("# ") for line in lines[:MAX_TITLE_LINES])
    for row in split_rows(first_lines, separator, source.quotes):
        has_id_names = all(source.find_columns(role, row.fields) for role in ("user", "item"))
        if has_id_names and abs(len(row.fields) - width) < 2:
            return rows, row
    return rows, None


def _score_separator(lines: list[str], separator: str, source: InputSource) -> tuple[float, ...]:
    """Return criteria for the fit of a separator, in descending priority."""
    rows, header = _split_sample(lines, separator, source)
    width, fraction = _get_modal_width(rows)
    splits_majority = fraction >= 0.5 and separator != " "  # spaces occur in IDs and dates
    return splits_majority, header is not None, round(fraction, 1), separator in ("::", "\t"), width


def detect_dialect(lines: list[str], source: InputSource) -> tuple[str, list[str], int, list[Row]]:
    """Return the separator, the column names (if any), the column count and the first data rows."""
    if not any(line.strip() for line in lines):
        raise DataError(f"{source.path}: the file is empty")
    separator = source.separator or max(
        SEPARATORS, key=lambda candidate: _score_separator(lines, candidate, source)
    )
    rows, header = _split_sample(lines, separator, source)
    if not (width := _get_modal_width(rows)[0]):
        location = f"{source.path}, line {rows[0].line_number if rows else 1}"
        raise DataError(f"{location}: found one column, but need two; {format_advice('separator')}")
    if source.layout == "wide":
        header, rows = _detect_wide_header(rows, width, source)
    elif header and source.header is not False:
        rows = [row for row in rows if row.line_number > header.line_number]
    else:
        header, rows = _detect_header(rows, width, source)
    if not rows:
        raise DataError(f"{source.path}: there are no rows below the header")
    width = _get_modal_width(rows)[0]
    if header is None:
        return separator, [], width, rows
    names = header.fields
    if not width or any(names[width:]) or any(any(r.fields[len(names) : width]) for r in rows):
        raise create_width_error(source, rows[0], f"the header has {len(names)}", len(names) < 3)
    return separator, (names + [""] * width)[:width], width, rows


def create_width_error(source: InputSource, row: Row, expected: str, is_ragged: bool) -> DataError:
    """Return the error for a row's field count, with layout advice if many rows are ragged."""
    actual = "1 column" if len(row.fields) == 1 else f"{len(row.fields)} columns"
    advice = f"; {LAYOUT_ADVICE}" if is_ragged and source.layout is None else ""
    return DataError(f"{source.path}, line {row.line_number}: {actual}, but {expected}{advice}")


def _create_header_error(source: InputSource, row: Row) -> DataError:
    options = ["header=true", "header=false"]
    if source.layout is None and len(row.fields) > 2:
        options += ["layout=wide", "layout=lists", "layout=baskets"]
    return DataError(
        f"{source.path}, line {row.line_number}: {', '.join(row.fields)!r:.60} may be a header or "
        f"data; {format_advice(*options)}"
    )


def _detect_header(
    rows: list[Row], width: int, source: InputSource
) -> tuple[Row | None, list[Row]]:
    """Return the header, if any, and the data rows of a table without standard column names."""
    data_rows = rows[min(MAX_TITLE_LINES, len(rows) // 2 or 1) :]
    header, start = None, 0
    for row in rows[:MAX_TITLE_LINES]:
        is_table_row = _is_table_row(row, width)
        if is_table_row and source.header is not None:
            return (row, rows[start + 1 :]) if source.header else (None, rows[start:])
        word_score = _score_as_header(row.fields, data_rows)
        score = word_score + any(source.find_columns(role, row.fields) for role in ("user", "item"))
        if is_table_row and score == 1:
            raise _create_header_error(source, row)
        if is_table_row and score:
            header = row
        elif is_table_row or not (source.header or word_score or " " in row.fields[0]):
            break  # a data row, possibly malformed
        start += 1
    return header, rows[start:]


def _detect_wide_header(
    rows: list[Row], width: int, source: InputSource
) -> tuple[Row | None, list[Row]]:
    """Return the header, if any, and the data rows. Item IDs are distinct; cell values repeat."""
    rows = list(dropwhile(lambda row: not _is_table_row(row, width), rows)) or rows
    (corner, *labels), has_header = rows[0].fields, source.header
    if has_header is None:
        cells = {field for row in rows[1:] for field in row.fields[1:]}
        has_words = any(re.search(r"[^\d.,]", label) for label in set(labels) - cells)
        has_header = bool(not corner or has_words or find_by_alias("user", rows[0].fields))
        if not has_header and len(set(labels)) == len(labels):
            raise _create_header_error(source, rows[0])
    return (rows[0], rows[1:]) if has_header else (None, rows)
