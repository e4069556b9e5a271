"""Rejects inferred ID columns whose values are not user and item IDs."""

import numpy as np
import pandas as pd

from cofipoints.errors import DataError
from cofipoints.io.columns import date_formats, timestamps
from cofipoints.io.columns.encoded_column import NULL, Columns, SourceColumn
from cofipoints.io.reader_options import format_advice
from cofipoints.io.tables.base import SAMPLE_ROWS, Header, Sample
from cofipoints.io.tables.csv_dialect import LAYOUT_ADVICE

ITEM_LIST_PATTERN = r"[\[{].*[\]}]|\d+([ ,;|]+\d+)+|\w+([,;|]\w+)+|\w*\d( \w*\d)+"
_UNIX_TIME_PATTERN = r"1\d{9}(\d{3})?"  # seconds or milliseconds from 2001 to 2033
_MAX_RATING = 10


def validate_ids(header: Header, sample: Sample, indices: dict[str, int], columns: Columns) -> None:
    """Raise `DataError` if inferred IDs are times, fractions, categories or lists of items."""
    source = header.source
    extras = [] if header.names else [sample[index] for index in header.data_columns[2:9]]
    for role in ("user", "item"):
        index = indices[role]
        is_named = getattr(source, role) or source.find_columns(role, header.names)
        if not is_named and (content := _classify_values(header, sample[index], columns[role])):
            raise DataError(
                f"{source.path}: {header.get_label(index)} holds {content}, such as "
                f"{sample[index][0]!r:.40}. Which column is the {role}? "
                f"To select it, {format_advice(f'{role}=POSITION')}"
            )
    is_inferred = source.layout is None and source.item is None
    if is_inferred and _has_item_lists(columns, sample[indices["item"]], extras):
        raise DataError(
            f"{source.path}: each row seems to hold several items; {LAYOUT_ADVICE}; "
            "layout=wide for a matrix, or layout=pairs if a row holds one item"
        )
    users = columns["user"]
    has_other_ids = any(
        values.nunique() > (_MAX_RATING if len(_extract_numbers(values)) else 3)
        for values in extras
        if not timestamps.are_timestamps(values)
    )
    is_few = len(users.values) <= 3 and len(users) > (10 if has_other_ids else 50)
    if is_few and not header.names and not source.user:
        raise DataError(
            f"{source.path}: {header.get_label(indices['user'])} has only {len(users.values)} "
            f"distinct values, too few for users; {format_advice('user=POSITION, item=POSITION')}"
        )


def _is_majority(mask: np.ndarray) -> bool:
    return bool(mask.sum() > len(mask) / 2)


def _extract_numbers(sample: pd.Index) -> np.ndarray:
    """Return a sample's numbers, or an empty array unless they are the majority."""
    numbers = pd.to_numeric(sample.str.replace(",", "."), errors="coerce").dropna()
    return numbers.to_numpy(float) if len(numbers) > len(sample) / 2 else np.zeros(0)


def _classify_values(header: Header, sample: pd.Index, column: SourceColumn) -> str | None:
    """Return what a column holds, if that is not IDs."""
    if date_formats.are_dates(sample) or _is_majority(sample.str.match(r"\d\d?:\d\d:\d\d")):
        return "times"
    if len(header.data_columns) == 2 or sample.empty:
        return None
    rarely_repeat = len(column.values) > max(20, 0.9 * len(column))
    if rarely_repeat and sample.str.fullmatch(_UNIX_TIME_PATTERN).all():
        return "Unix times"
    return "fractions" if _is_majority(sample.str.fullmatch(r"-?\d+[.,]\d*[1-9]0*")) else None


def _has_item_lists(columns: Columns, item_sample: pd.Index, extras: list[pd.Index]) -> bool:
    users, items = columns["user"], columns["item"].values[:SAMPLE_ROWS].astype(str)
    has_unique_users = len(users.values) == np.count_nonzero(users.codes != NULL)
    if extras:
        cells = _extract_numbers(item_sample.append(extras))
        is_sparse = has_unique_users and np.count_nonzero(cells) < len(cells) / 2
        if is_sparse or (len(cells) and np.isin(cells, (0, 1)).all()):
            return True
        ids = items.append(users.values[:SAMPLE_ROWS].astype(str))
        shares_ids = extras[0].append(extras[1:]).isin(ids).mean() >= 0.25
        may_be_padded = shares_ids and (not len(cells) or len(extras[-1]) < len(item_sample))
        if (has_unique_users or may_be_padded) and all(_resembles_items(v, items) for v in extras):
            return True
    return _is_majority(items.str.fullmatch(ITEM_LIST_PATTERN if has_unique_users else r"\[.*\]"))


def _resembles_items(sample: pd.Index, items: pd.Index) -> bool:
    """Return whether a column may hold further items, rather than ratings, counts or times."""
    numbers, item_numbers = _extract_numbers(sample), _extract_numbers(items)
    if timestamps.are_timestamps(sample) and not timestamps.are_timestamps(items):
        return False
    if not len(numbers) or not len(item_numbers):
        return len(numbers) == len(item_numbers)
    are_ratings = numbers.max() <= _MAX_RATING < item_numbers.min()
    are_counts = np.median(item_numbers) > max(_MAX_RATING, 4 * np.median(numbers))
    return not (are_ratings or are_counts) and bool((numbers % 1 == 0).all())
