"""A dictionary-encoded column that can report the source location of each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.errors import DataError

NULL = -1

type RowLocator = Callable[[int], str]
type Columns = dict[str, SourceColumn]  # by role


def _get_codes(encoded: pa.DictionaryArray) -> np.ndarray:
    return (encoded.indices.fill_null(NULL) if encoded.null_count else encoded.indices).to_numpy()


def _factorize_values(values: pa.Array) -> tuple[np.ndarray, pd.Index]:
    if values.type not in (pa.string(), pa.large_string()):
        return pd.factorize(values.to_pandas())
    text = pc.utf8_trim_whitespace(values)
    encoded = pc.if_else(pc.binary_length(text).to_numpy() == 0, None, text).dictionary_encode()
    return _get_codes(encoded), pd.Index(encoded.dictionary, dtype=str)


@dataclass(frozen=True, eq=False)
class SourceColumn:
    """Row r holds `values[codes[r]]`, or the code `NULL`. Each value is parsed only once."""

    role: str
    codes: np.ndarray
    values: pd.Index
    locate_row: RowLocator

    @classmethod
    def from_arrow(cls, role: str, array: pa.ChunkedArray, locate_row: RowLocator) -> Self:
        """Encode an array. Text is stripped of surrounding whitespace, and blank text is null."""
        is_native = pa.types.is_integer(array.type) or pa.types.is_timestamp(array.type)
        if role == "time" and is_native and not array.null_count:  # too few repeats for hashing
            values = pd.Index(array.combine_chunks().to_numpy(), copy=False)
            return cls(role, np.arange(len(array), dtype=np.int32), values, locate_row)
        encoded = array.dictionary_encode().combine_chunks()
        codes, (new_codes, values) = _get_codes(encoded), _factorize_values(encoded.dictionary)
        if len(values) < len(new_codes):
            codes = np.append(new_codes, NULL).astype(np.int32)[codes]
        return cls(role, codes, values, locate_row)

    def __len__(self) -> int:
        return len(self.codes)

    def expand_mask(self, value_mask: np.ndarray) -> np.ndarray:
        """Return the row mask that corresponds to a mask over `values`."""
        return np.append(value_mask, False)[self.codes]

    def nullify_values(self, value_mask: np.ndarray) -> Self:
        """Return the column with nulls instead of the masked values."""
        if not value_mask.any():
            return self
        new_codes = np.append(np.where(value_mask, NULL, np.cumsum(~value_mask) - 1), NULL)
        codes = new_codes.astype(np.int32)[self.codes]
        return replace(self, codes=codes, values=self.values[~value_mask])

    def take_rows(self, rows: np.ndarray) -> Self:
        """Return the rows with these indices, without unused values."""
        codes, locate_row = self.codes[rows], self.locate_row
        is_unused = np.ones(len(self.values) + 1, bool)
        is_unused[codes] = False
        subset = replace(self, codes=codes, locate_row=lambda row: locate_row(int(rows[row])))
        return subset.nullify_values(is_unused[:-1])

    def validate_rows(self, is_invalid: np.ndarray, cause: str) -> None:
        """Raise `DataError` with the location and value of the first masked row, if any."""
        if is_invalid.any():
            code = self.codes[row := int(is_invalid.argmax())]
            value = "" if code == NULL else f" {str(self.values[code])!r:.60}"
            raise DataError(f"{self.locate_row(row)}: the {self.role}{value} {cause}")

    def validate_values(self, is_invalid: np.ndarray, cause: str) -> None:
        """Raise `DataError` for the first row that holds a masked value, if any."""
        if is_invalid.any():
            self.validate_rows(self.expand_mask(is_invalid), cause)


def filter_rows(columns: Columns, row_mask: np.ndarray) -> Columns:
    """Return the masked rows of all columns."""
    if row_mask.all():
        return columns
    rows = np.flatnonzero(row_mask)
    return {role: column.take_rows(rows) for role, column in columns.items()}
