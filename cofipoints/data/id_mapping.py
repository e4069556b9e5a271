"""ID normalization, and the lookup of indices by ID.

IDs match by their string form, so 7 matches "7" but not "007". If all known IDs are integers, other
representations of an integer match too: 13.0 and 1.3e+01 match 13, and 1,300 matches 1300.

Two lookups implement these rules. `get_indices` is vectorized, but hashes the known IDs in every
call, so it suits one large batch. `IdIndex` hashes them once, and suits many small requests.
"""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.errors import DataError

_INTEGRAL_FLOAT = re.compile(r"(-?[0-9]+)\.0+|-?[0-9](\.[0-9]+)?[eE]\+[0-9][0-9]?")
_GROUPED_INTEGER = re.compile("[1-9][0-9]{0,2}([,\xa0\u202f][0-9]{3})+")


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column: row r holds `values[codes[r]]`. The values are distinct."""

    codes: np.ndarray
    values: pd.Index

    def apply_mask(self, selection: np.ndarray) -> EncodedColumn:
        """Return the rows that a boolean mask or an array of indices selects."""
        return EncodedColumn(self.codes[selection], self.values)


def normalize_id(value: object) -> str:
    """Return the string by which an ID matches. Raises `DataError` for None or NaN."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        raise DataError(f"an ID is missing: {value} is not a valid user or item ID")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def _convert_to_strings(ids: pd.Index) -> pa.Array:
    is_uniform = ids.dtype.kind in "iu" or isinstance(ids.dtype, pd.StringDtype)
    if is_uniform and not ids.hasnans:
        return pa.table({"id": ids})["id"].cast(pa.large_string()).combine_chunks()
    return pa.array([normalize_id(value) for value in ids], pa.large_string())


def _normalize_integer(text: str) -> str:
    """Return an integer without digit grouping, decimals or exponent; other text unchanged."""
    if _GROUPED_INTEGER.fullmatch(text):
        return "".join(filter(str.isdigit, text))
    match = _INTEGRAL_FLOAT.fullmatch(text)
    if match is None:
        return text
    if match[1]:
        return match[1]
    number = Decimal(text)
    return str(int(number)) if number == int(number) else text


def _normalize_integers(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, "[.+,\xa0\u202f]")).as_py():
        return text
    return pa.array([_normalize_integer(value) for value in text.to_pylist()], pa.large_string())


def _get_integer_strings(text: pa.Array) -> pa.Array | None:
    """Return the normalized strings if all of them are integers, and otherwise None."""
    normalized = _normalize_integers(text)
    return (
        normalized if pc.all(pc.match_substring_regex(normalized, r"^-?[0-9]+$")).as_py() else None
    )


def are_integers(ids: pd.Index) -> bool:
    """Return whether every ID is an integer, in any representation."""
    return _get_integer_strings(_convert_to_strings(ids)) is not None


def get_indices(known_ids: pd.Index, requested_ids: pd.Index) -> np.ndarray:
    """Return the index in `known_ids` of each of `requested_ids`, or -1 if it is absent.

    Raises:
        DataError: If an ID is None or NaN.
    """
    known, requested = _convert_to_strings(known_ids), _convert_to_strings(requested_ids)
    indices = pc.index_in(requested, value_set=known)
    if indices.null_count and (integers := _get_integer_strings(known)) is not None:
        indices = pc.coalesce(
            indices, pc.index_in(_normalize_integers(requested), value_set=integers)
        )
    return indices.fill_null(-1).to_numpy()


class IdIndex:
    """A thread-safe hash map from ID to index, for many small lookups."""

    def __init__(self, ids: pd.Index) -> None:
        text = _convert_to_strings(ids)
        integers = _get_integer_strings(text)
        self._are_integers = integers is not None
        key_arrays = [text] if integers is None or integers is text else [integers, text]
        self._indices = {
            key: index for keys in key_arrays for index, key in enumerate(keys.to_pylist())
        }

    def get_indices(self, requested_ids: Collection[object]) -> np.ndarray:
        """Return the int32 index of each of `requested_ids`, or -1 if it is absent."""
        return np.array([self._get_index(normalize_id(value)) for value in requested_ids], np.int32)

    def _get_index(self, text: str) -> int:
        if text not in self._indices and self._are_integers:
            text = _normalize_integer(text)
        return self._indices.get(text, -1)


def sort_ids(column: EncodedColumn) -> EncodedColumn:
    """Re-encode a column to the IDs that occur in it, sorted by length and then by text.

    The result does not depend on the row order. Of two representations of one integer, the shorter
    is kept.
    """
    is_used = np.zeros(len(column.values), bool)
    is_used[column.codes] = True
    text = _convert_to_strings(column.values[is_used])
    integers = _get_integer_strings(text)
    keys = text if integers is None else integers
    criteria = [pc.binary_length(keys), keys, pc.binary_length(text), text]
    table = pa.table(criteria, names=["key length", "key", "length", "text"])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    ranks = keys.take(order).dictionary_encode().indices.to_numpy()
    order = np.flatnonzero(is_used)[order.to_numpy()]
    indices = np.zeros(len(is_used), np.uint32)
    indices[order] = ranks
    first_indices = order[np.diff(ranks, prepend=-1) > 0]
    return EncodedColumn(pc.take(indices, column.codes).to_numpy(), column.values[first_indices])


def concatenate_columns(columns: list[EncodedColumn]) -> EncodedColumn:
    """Concatenate columns. An ID keeps its first representation."""
    ids, codes = columns[0].values, [columns[0].codes]
    for column in columns[1:]:
        indices = get_indices(ids, column.values).copy()
        is_new = indices < 0
        indices[is_new] = len(ids) + np.arange(is_new.sum())
        if is_new.any():
            ids = ids.append(column.values[is_new])
        codes.append(indices[column.codes])
    return EncodedColumn(np.concatenate(codes), ids)


def combine_ids(first: EncodedColumn, second: EncodedColumn) -> np.ndarray:
    """Return an int64 key for each row, which is equal for rows in which both IDs match."""
    first, second = sort_ids(first), sort_ids(second)
    return first.codes.astype(np.int64) * len(second.values) + second.codes
