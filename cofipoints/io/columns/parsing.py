"""Parses a column's distinct values as IDs, numbers or booleans."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.data.id_mapping import EncodedColumn, are_integers, normalize_id
from cofipoints.io.columns.encoded_column import SourceColumn

_RESERVED_MARKERS = r"NULL|\\N|#N/A|<NA>"  # never IDs
_NULL_MARKERS = _RESERVED_MARKERS + "|null|NA|N/A|NaN|nan|None"
_MAX_BOOLEAN_VALUES = 9
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y"], "1"),
    **dict.fromkeys(["false", "f", "no", "n"], "0"),
}


def match_pattern(values: pd.Index, pattern: str) -> np.ndarray:
    """Return which values fully match a regular expression, without pandas' per-call overhead."""
    text = pa.array(values.astype(str), pa.large_string())
    return np.asarray(pc.match_substring_regex(text, f"^(?s:{pattern})$"))


def is_null_marker(values: pd.Index) -> np.ndarray:
    """Return which values are NA, NULL or a similar marker, in any case."""
    if values.dtype.kind in "iuf":
        return np.zeros(len(values), bool)
    return match_pattern(values, f"(?i){_NULL_MARKERS}")


def nullify_markers(column: SourceColumn, skip_missing: bool = False) -> SourceColumn:
    """Replace null markers with nulls. Among text, NA and the like are IDs unless skipped."""
    is_marker = is_null_marker(column.values)
    if is_marker.any() and not are_integers(column.values[~is_marker]):
        is_id = column.role in ("user", "item", "basket")
        pattern = _RESERVED_MARKERS if is_id and not skip_missing else _NULL_MARKERS
        is_marker = match_pattern(column.values, pattern)
    return column.nullify_values(is_marker)


def parse_ids(column: SourceColumn) -> EncodedColumn:
    """Return integer IDs if a frame holds whole numbers, and otherwise text IDs."""
    values = column.values
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        is_rounded = np.spacing(np.abs(values.to_numpy())) > 1
        column.validate_values(is_rounded, "is too large for a float to hold; keep ids as text")
        values = values.astype(np.int64)
    if values.dtype.kind in "iu":
        return EncodedColumn(column.codes, values)
    values = pd.Index(map(normalize_id, values)) if values.dtype.kind == "f" else values.astype(str)
    column.validate_values(
        match_pattern(values, r".*[\r\n].*"),
        "contains a line break; if quotes are plain text, give quotes=false",
    )
    column.validate_values(  # spreadsheets abbreviate numbers of 12 or more digits
        match_pattern(values, r"\d([.,]\d{1,10})?[eE]\+(1[1-9]|[2-9]\d)"),
        "was rounded to scientific notation, which merges ids; export the column as text",
    )
    return EncodedColumn(column.codes, values)


def _parse_floats(values: pd.Index, decimal_mark: str) -> np.ndarray:
    """Return floats, with NaN for invalid values. Booleans are 1 and 0."""
    if values.dtype.kind in "iuf":
        return values.to_numpy(float)
    group = f"[{',' if decimal_mark == '.' else '.'} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    text = values.astype(str).str.lower().str.replace("\N{MINUS SIGN}", "-")
    is_grouped = text.str.fullmatch(rf"-?[1-9]\d?\d?({group}\d\d\d)+([{decimal_mark}]\d*)?")
    text = text.where(~is_grouped, text.str.replace(group, "", regex=True))
    series = pd.Series(text.str.replace(decimal_mark, "."), dtype=object).replace(_BOOLEANS)
    return pd.to_numeric(series, errors="coerce").to_numpy(float)


def parse_numbers(column: SourceColumn, advice: str = "") -> np.ndarray:
    """Return each row's number, or 0 for a null. Invalid and ambiguous values raise an error."""
    values = column.values
    has_commas = values.dtype.kind not in "iuf" and match_pattern(values, ".*,.*").any()
    candidates = [_parse_floats(values, mark) for mark in (".," if has_commas else ".")]
    numbers, *alternatives = sorted(candidates, key=lambda floats: np.isnan(floats).sum())
    column.validate_values(np.isnan(numbers), f"is not a number{advice}")
    if alternatives and not np.isnan(alternatives[0]).any():
        column.validate_values(alternatives[0] != numbers, "is ambiguous; remove the comma")
    if column.role == "weight" and values.dtype.kind not in "iuf":
        # Among whole amounts, 1.500 may be 1,500 with a point as the thousands separator.
        is_whole = match_pattern(values, r"-?\d{1,3}")
        is_grouped = match_pattern(values, r"-?[1-9]\d{0,2}\.\d{3}")
        if is_whole.any() and (is_whole | is_grouped).all():
            column.validate_values(is_grouped, "is ambiguous; remove the point, or append a 0")
    return np.append(numbers, 0)[column.codes]


def are_booleans(values: pd.Index) -> bool:
    """Return whether most values are 1 and 0, 1 and -1, or boolean words, and none is a scale's."""
    if len(distinct := values.unique()) > _MAX_BOOLEAN_VALUES:
        return False
    numbers = _parse_floats(distinct[~is_null_marker(distinct)], ",")
    valid = numbers[~np.isnan(numbers)]
    return len(valid) > len(numbers) / 2 and bool(np.isin(valid, (-1, 0, 1)).all())


def parse_booleans(column: SourceColumn) -> np.ndarray:
    """Return which rows are true. A null or a null marker is false."""
    numbers = _parse_floats(column.values, ",")
    is_invalid = np.isnan(numbers) & ~is_null_marker(column.values)
    column.validate_values(is_invalid, "is neither true nor false, unlike the other values")
    return column.expand_mask(numbers > 0)
