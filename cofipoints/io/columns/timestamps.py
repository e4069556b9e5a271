"""Parses dates and numbers as int64 nanoseconds since 1970, without rounding through a float."""

from decimal import Decimal
from shlex import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.data.pairs import MIN_UNIX_TIME
from cofipoints.errors import ConfigError, DataError
from cofipoints.io.columns import date_formats, parsing
from cofipoints.io.columns.encoded_column import NULL, SourceColumn
from cofipoints.io.reader_options import format_advice

NAT = np.iinfo(np.int64).min
NUMBER, EXCEL = "number", "excel"  # values of time_format
_NUMBER_PATTERN = (
    r"-?[0-8]?\d{1,18}([.,]\d{1,25})?|(\d([.,]\d{1,18})?[eE]\+?(0?\d|1[0-7])|1\.\d{1,18}[eE]\+18)"
)
_SAMPLE_SIZE = 20


def parse_time(value: object) -> int:
    """Return a date or a Unix time as nanoseconds since 1970, or raise `ConfigError`."""
    column = SourceColumn("time", np.zeros(1, np.int32), pd.Index([str(value).strip()]), str)
    try:
        time_format = NUMBER if len(column.values[0]) < 8 else infer_time_format(column)
        return int(parse_timestamps(column, time_format, np.ones(1, bool))[0])
    except DataError:
        raise ConfigError(
            f"{str(value)!r:.60} is no clear time; write a date such as 2024-01-31, or a number"
        ) from None


def are_timestamps(sample: pd.Index) -> bool:
    """Return whether most values of a text sample are dates or Unix times."""
    numbers = pd.to_numeric(sample.str.replace(",", "."), errors="coerce")
    is_time = (numbers >= MIN_UNIX_TIME) | parsing.match_pattern(
        sample, r"(19|20)\d\d[01]\d[0-3]\d"
    )
    return is_time.sum() > len(sample) / 2 or date_formats.are_dates(sample)


def infer_time_format(column: SourceColumn, preferred_format: str | None = None) -> str | None:
    """Return a column's `time_format`, or None for typed timestamps and Unix times.

    `preferred_format` is used if it fits. An ambiguous format raises `DataError`.
    """
    sample = column.values[:_SAMPLE_SIZE]
    if sample.dtype.kind == "M" or sample.empty:
        return None
    if preferred_format and (_parse_values(sample, preferred_format) != NAT).any():
        return preferred_format
    if (numbers := _parse_numbers(sample).drop_null()) and len(numbers) > len(sample) / 2:
        formats = _guess_number_formats(sample, int(numbers.sort()[len(numbers) // 2].as_py()))
    elif not (formats := sorted(set().union(*map(date_formats.guess_formats, sample.astype(str))))):
        advice = format_advice("time_format, such as %d/%m/%Y,", "another time", "time=none")
        column.validate_rows(column.codes == 0, f"is not a date; {advice}")
    if len(formats) < 2:
        return next(iter(formats), None)
    parsed = {candidate: _parse_values(column.values, candidate) for candidate in formats}
    error_counts = {name: column.expand_mask(times == NAT).sum() for name, times in parsed.items()}
    formats = [name for name in formats if error_counts[name] == min(error_counts.values())]
    advice = format_advice(*(f"time_format={quote(name)}" for name in formats))
    differs = np.ptp([parsed[name] for name in formats], axis=0) != 0
    column.validate_values(differs, f"is ambiguous; {advice}")
    return formats[0]


def _guess_number_formats(sample: pd.Index, median: int) -> list[str]:
    """Return the formats that may apply to numbers; none if they are Unix times."""
    low, high = pd.Timestamp("1950").value, pd.Timestamp("2080").value
    candidates = [EXCEL] if median < 10**5 else date_formats.DIGIT_FORMATS.get(len(str(median)), [])
    parsed = {candidate: _parse_values(sample, candidate) for candidate in candidates}
    formats = [name for name, t in parsed.items() if np.mean((low < t) & (t < high)) >= 0.75]
    may_be_counter = median < 10**6 or (not formats and median < MIN_UNIX_TIME)
    return formats + [NUMBER] * may_be_counter


def parse_timestamps(
    column: SourceColumn, time_format: str | None, is_required: np.ndarray
) -> np.ndarray:
    """Return each row's timestamp, or `NAT`. A date without a zone is in UTC.

    Raises:
        DataError: If a row of the mask `is_required` is invalid, or if formats or units are mixed.
    """
    times = _parse_values(column.values, time_format)
    if time_format is None and column.values.dtype.kind != "M":
        _validate_unit(column, times)
    for value in column.values[times == NAT][:_SAMPLE_SIZE]:
        for other_format in date_formats.guess_formats(str(value)):
            if _parse_values(pd.Index([value]), other_format)[0] != NAT:
                cause = f"does not match the time_format {time_format or NUMBER!r}; use one format"
                column.validate_values(column.values == value, cause)
    row_times = (np.append(times, NAT) if NULL in column.codes else times)[column.codes]
    column.validate_rows(
        (row_times == NAT) & is_required,
        "is missing, invalid or not between the years 1678 and 2261; to drop such rows, "
        + format_advice("skip_missing=true"),
    )
    return row_times


def _validate_unit(column: SourceColumn, times: np.ndarray) -> None:
    """Reject Unix times that form clusters at least a factor of 100 apart."""
    if not len(times) or times.min() > times.max() // 100:
        return
    numbers = _parse_numbers(column.values).cast(pa.float64(), safe=False).fill_null(0).to_numpy()
    lowest = numbers.min(where=numbers >= MIN_UNIX_TIME, initial=np.inf)
    is_small, is_large = (lowest <= numbers) & (numbers < 10 * lowest), numbers >= 100 * lowest
    if (is_small | is_large | (numbers < lowest)).all():
        advice = "use one unit, or give time_format=number if they are not Unix times"
        rarer = min(is_small, is_large, key=np.count_nonzero)
        column.validate_values(rarer, f"has another unit than the other rows; {advice}")


def _parse_numbers(values: pd.Index) -> pa.Array:
    """Return values as int64 if possible and else as decimals, with nulls for invalid values."""
    if values.dtype.kind in "iuf":
        array = pa.array(values.to_numpy(), mask=~(np.abs(values.to_numpy()) < 9e18))
    else:
        text = values.astype(str).str.replace(",", ".").to_numpy()
        array = pa.array(text, pa.string(), mask=~parsing.match_pattern(values, _NUMBER_PATTERN))
    try:
        return array.cast(pa.int64())
    except pa.ArrowInvalid:
        return array.cast(pa.decimal256(50, 25))


def _parse_values(values: pd.Index, time_format: str | None) -> np.ndarray:
    if values.dtype.kind == "M":
        dates = pd.DatetimeIndex(values)
    elif time_format is None or time_format == NUMBER:
        return _scale_numbers(_parse_numbers(values))
    elif time_format == EXCEL:
        days = _parse_numbers(values).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        seconds = np.where((days > 0) & (days < 10**6), np.round((days - 25569) * 86400), np.nan)
        dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    else:
        dates = date_formats.parse_dates(values, time_format)
    is_valid = (dates >= "1678-01-01") & (dates < "2262-01-01")

    return (dates if is_valid.all() else dates.where(is_valid)).as_unit("ns").asi8


def _scale_numbers(numbers: pa.Array) -> np.ndarray:
    """Return nanoseconds, in the largest of s, ms, µs and ns that puts all numbers before 2262."""
    largest = max(abs(int(bound.as_py() or 0)) for bound in pc.min_max(numbers).values())
    scale = next((scale for scale in (10**9, 10**6, 10**3, 1) if (largest + 1) * scale < 2**63), 1)
    scaled = pc.multiply(numbers, scale if pa.types.is_integer(numbers.type) else Decimal(scale))
    return scaled.cast(pa.int64(), safe=False).fill_null(NAT).to_numpy()
