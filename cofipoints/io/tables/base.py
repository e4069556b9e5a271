"""The interface of input tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cofipoints.errors import DataError
from cofipoints.io.columns.encoded_column import NULL, Columns, filter_rows
from cofipoints.io.reader_options import InputSource
from cofipoints.io.schema.column_aliases import normalize_name

SAMPLE_ROWS = 500
IN_MEMORY, MATRIX = "in memory", "a sparse matrix"

type Sample = dict[int, pd.Index]  # by column index: the non-null text of the first rows


@dataclass(frozen=True)
class Header:
    """A table's metadata. `names` is empty without a header; `data_columns` omits empty columns."""

    source: InputSource
    format: str
    names: list[str]
    column_count: int
    data_columns: list[int]

    def get_label(self, index: int) -> str:
        """Return the name of a column for messages."""
        return f"{self.names[index]!r:.60}" if self.names else f"column {index + 1}"

    def format_option(self, role: str, index: int) -> str:
        """Return the reader option that assigns a role to a column."""
        return f"{role}={(self.names and self.names[index]) or index + 1}"

    def get_unused_columns(self, indices: dict[str, int]) -> list[int]:
        """Return the data columns that have no role in `indices`."""
        return [index for index in self.data_columns if index not in indices.values()]

    def describe_roles(self, indices: dict[str, int]) -> str:
        """Return a line that lists the column of each role."""
        roles = ", ".join(f"{role} = {self.get_label(index)}" for role, index in indices.items())
        return f"{self.source.path}: {roles} ({self.format})"


class Table(ABC):
    """Columns by 0-based index. Only the requested columns are loaded."""

    header: Header
    labels: list[Any]  # the column names with their types, or else the indices

    @abstractmethod
    def read_sample(self) -> Sample:
        """Return the first `SAMPLE_ROWS` rows of every column."""

    @abstractmethod
    def read_arrays(self, indices: list[int]) -> list[pa.ChunkedArray]:
        """Return columns as Arrow arrays of one type."""

    @abstractmethod
    def encode_columns(self, indices: dict[str, int]) -> Columns:
        """Return the column of each role, with all rows."""

    @abstractmethod
    def locate_row(self, row: int) -> str:
        """Return the path and the line or row number, for messages."""

    def read_columns(self, indices: dict[str, int]) -> Columns:
        """Return the column of each role, without empty rows and repeated header rows."""
        columns, names = self.encode_columns(indices), self.header.names
        if all(column.codes.min(initial=0) == NULL for column in columns.values()):
            columns = filter_rows(columns, np.any([c.codes != NULL for c in columns.values()], 0))
        ids = [columns[role] for role in ("user", "item") if role in columns]
        if not names or self.header.format in (IN_MEMORY, MATRIX):
            return columns
        variants = [*map(str.lower, names), *map(normalize_name, names)]
        masks = {column: column.values.astype(str).str.lower().isin(variants) for column in ids}
        is_header = np.all([column.expand_mask(mask) for column, mask in masks.items()], 0)
        for row, column in ((int(row), c) for row in np.flatnonzero(is_header) for c in ids):
            name = str(column.values[column.codes[row]])
            if normalize_name(name) != normalize_name(names[indices[column.role]]):
                raise DataError(f"{column.locate_row(row)}: a second header has another order")
        return filter_rows(columns, ~is_header)
