"""Reads a file, a frame or a sparse matrix as `Events`."""

from dataclasses import replace
from os import PathLike
from typing import Any, Protocol

import pandas as pd
lazy from scipy.sparse import sparray, spmatrix

from cofipoints.data.events import Events, TableSchema
from cofipoints.data.pairs import MIN_UNIX_TIME
from cofipoints.errors import ConfigError, DataError
from cofipoints.io import layouts
from cofipoints.io.columns import encoded_column
from cofipoints.io.conversion import SKIPPED, convert_columns, drop_missing
from cofipoints.io.reader_options import NO_COLUMN, format_advice
from cofipoints.io.schema import column_aliases, inference, reuse, validation
from cofipoints.io.tables.base import MATRIX, Table
from cofipoints.io.tables.format_detection import convert_to_table, open_input
from cofipoints.progress import SILENT, Watcher

EMPTY_SCHEMA = TableSchema([], {})  # as a `reference_schema`, it matches standard column names only


class ArrowFrame(Protocol):
    """A frame of Polars, DuckDB, Arrow or any other library that exports Arrow's C stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Data = str | PathLike[str] | pd.DataFrame | ArrowFrame | spmatrix | sparray | Events


def read(
    data: Data,
    *,
    timed: bool | None = None,
    requires_positives: bool = True,
    reference_schema: TableSchema | None = None,
    watcher: Watcher = SILENT,
    **keys: Any,
) -> Events:
    """Read interaction data. The length of the result is the number of distinct positive pairs.

    Args:
        data: A path; a frame of pandas, Polars, Arrow or DuckDB; or a SciPy user-item matrix.
        timed: None uses timestamps if there are any, and False ignores them. True prepares a split
            by time: it requires them, and keeps returns in `returns` for the split to subtract.
        needs_likes: Whether data without a positive row is an error.
        precedent: The schema (`form`) of earlier data, applied by column name without inference.
        watcher: Receives the columns and row counts. Without one, skipped rows are a warning.
        **keys: Reader options, such as `min_rating`; see docs/reading.md.

    Raises:
        CofiError: If the data is invalid or ambiguous. The message names the row or the option.
    """
    if isinstance(data, Events):
        if keys:
            raise ConfigError(f"{min(keys)} has no effect on data that is already read")
        return data
    content = open_input(data, keys, (reference_schema or EMPTY_SCHEMA).get_names())
    source = content.header.source if isinstance(content, Table) else content.source
    is_matrix = isinstance(content, Table) and content.header.format == MATRIX
    schema, summary, user_advice = None, [f"{source.path}: layout = {source.layout}"], ""
    if is_matrix or source.layout in (None, "pairs"):
        table = convert_to_table(content)
        schema, columns, summary = _read_pairs(table, timed, reference_schema)
        for index in column_aliases.find_by_alias("session", table.header.names)[:1]:
            if index + 1 != schema.keys["user"]:
                user_advice = f"; to keep them, {table.header.format_option('user', index)}"
    elif timed or source.time_format:
        raise ConfigError(f"{source.path}: times are needed, but layout={source.layout} has none")
    elif source.layout == "wide":
        columns = layouts.read_wide_table(convert_to_table(content))
    else:
        columns = layouts.read_item_lists(content)
    if timed is False and (source.time_format or source.time not in (None, NO_COLUMN)):
        watcher.warn(f"{source.path}: time has no effect, as nothing here uses timestamps")

    options = schema.keys if schema else source.model_dump(exclude_none=True)
    row_count = len(columns["user"])
    columns = drop_missing(columns, options, source.path, user_advice)
    complete_count = len(columns["user"])
    events, counts = convert_columns(columns, options, applies_returns=not timed)
    counts[SKIPPED] += row_count - complete_count
    if requires_positives and not len(events):
        raise DataError(f"{source.path}: no row is positive: {_format_counts(row_count, counts)}")
    watcher.note("\n  ".join([*summary, *_describe_events(events, row_count, counts)]))
    if counts[SKIPPED] and watcher is SILENT:
        watcher.warn(f"{source.path}: {counts[SKIPPED]:,} of {row_count:,} rows {SKIPPED}")
    return replace(events, schema=schema)


def _read_pairs(
    table: Table, timed: bool | None, stored: TableSchema | None
) -> tuple[TableSchema, encoded_column.Columns, list[str]]:
    """Return the schema, the columns and the summary lines of a table with a row for each event."""
    header = table.header
    if stored is None:
        schema = inference.infer_schema(header, sample := table.read_sample(), timed)
    else:
        schema = reuse.match_schema(table, stored, timed)
    indices = schema.get_indices()
    columns = table.read_columns(indices | ({"cell": 2} if header.format == MATRIX else {}))
    if stored is None:
        validation.validate_ids(header, sample, indices, columns)
    schema = inference.resolve_schema(header, schema, columns, stored or EMPTY_SCHEMA)
    indices = schema.get_indices()
    if (header.source.time_format if timed is None else timed) and not {"time", "basket"} & {
        *indices
    }:
        raise DataError(f"{header.source.path}: found no time column; {format_advice('time=NAME')}")
    summary = [header.describe_roles(indices)]
    is_rated = header.format != MATRIX and column_aliases.find_by_alias("rating", header.names)
    if is_rated and not {"rating", "weight"} & set(indices):
        summary.append("every row is positive, whatever its rating, unless min_rating is given")
    return schema, {role: columns[role] for role in [*indices, "cell"] if role in columns}, summary


def _format_counts(row_count: int, counts: dict[str, int]) -> str:
    excluded = (f"{count:,} {reason}" for reason, count in counts.items() if count)
    return ", ".join([f"{row_count:,} rows", *excluded])


def _describe_events(events: Events, row_count: int, counts: dict[str, int]) -> list[str]:
    event_columns, lines = events.pairs.event_columns, []
    if event_columns and (times := event_columns.times) is not None:
        dates = f"from {pd.Timestamp(times.min()):%Y-%m-%d} to {pd.Timestamp(times.max()):%Y-%m-%d}"
        is_counter = times.max() < MIN_UNIX_TIME * 10**9
        lines.append(f"times are used, {'as sequence numbers' if is_counter else dates}")
    merged = f"{len(event_columns or events) - len(events):,} duplicates merged"
    size = f"{len(events):,} pairs of {len(events.users):,} users and {len(events.items):,} items"
    return [*lines, f"{_format_counts(row_count, counts)}, {merged}: {size}"]
