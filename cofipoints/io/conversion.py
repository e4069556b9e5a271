"""Stage 3: converts columns to `Events` as a schema's keys say. Nothing is inferred here."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import are_integers, combine_ids, sort_ids
from cofipoints.data.returns import subtract_returns
from cofipoints.errors import DataError
from cofipoints.io import feedback, reader_options
from cofipoints.io.columns import parsing, timestamps
from cofipoints.io.columns.encoded_column import NULL, Columns, SourceColumn, filter_rows

SKIPPED = "skipped for a missing or invalid value"


def drop_missing(
    columns: Columns, keys: dict[str, Any], path: object, user_advice: str = ""
) -> Columns:
    """Return the rows without nulls if `keys` has `skip_missing`; otherwise a null is an error."""
    skip_missing, columns = keys.get("skip_missing", False), dict(columns)
    is_complete = np.ones(len(columns["user"]), bool)
    cause = f"is missing; to drop such rows, {reader_options.format_advice('skip_missing=true')}"
    for role in ("user", "item", "weight", "event", "basket", "rating", "rank", "score"):
        if role in columns and (role != "rating" or "min_rating" in keys):
            columns[role] = column = parsing.nullify_markers(columns[role], skip_missing)
            is_complete &= column.codes != NULL
            if not skip_missing:
                column.validate_rows(~is_complete, cause + (user_advice if role == "user" else ""))
    if not is_complete.any():
        raise DataError(f"{path}: there are no rows with a user and an item")
    return filter_rows(columns, is_complete)


def convert_columns(
    columns: Columns, keys: dict[str, Any], applies_returns: bool
) -> tuple[Events, dict[str, int]]:
    """Return the events, and the excluded row counts by reason. Empties `columns` to free it."""
    users, items = parsing.parse_ids(columns.pop("user")), parsing.parse_ids(columns.pop("item"))
    amounts = feedback.compute_amounts(columns, keys.get("events"))
    is_positive, counts = np.ones(len(users.codes), bool), dict[str, int]()

    def exclude_rows(is_excluded: np.ndarray, reason: str) -> None:
        counts[reason] = int(np.count_nonzero(is_positive & is_excluded))
        is_positive[is_excluded] = False

    if amounts is not None:
        exclude_rows(amounts <= 0, "with a weight of 0 or less")
    if "cell" in columns:
        exclude_rows(parsing.parse_numbers(columns["cell"]) < 0, "negative")
    if "rating" in columns:
        exclude_rows(*_find_low_ratings(columns["rating"], keys.get("min_rating")))
    is_return = amounts < 0 if amounts is not None else np.zeros(1, bool)
    times, is_valid = _convert_times(columns, keys, is_positive | is_return)
    exclude_rows(~is_valid, SKIPPED)
    is_return, returns = is_return & is_valid, None
    if amounts is not None and times is not None and is_return.any() and not applies_returns:
        returned = users.apply_mask(is_return), items.apply_mask(is_return), times[is_return]
        returns = Events.from_columns(*returned, -amounts[is_return])
    elif amounts is not None and is_return.any():
        signed = np.where(is_positive | is_return, amounts, 0)
        amounts = subtract_returns(combine_ids(users, items), signed, times)
        exclude_rows(amounts <= 0, "cancelled by a return")
    if times is not None and "basket" in columns:
        baskets = combine_ids(users, parsing.parse_ids(columns["basket"]))
        positive_times = pd.Series(np.where(is_positive, times, timestamps.NAT))
        times = positive_times.groupby(baskets, sort=False).transform("max").to_numpy()
    weights = None
    if amounts is not None and ("weight" in columns or "events" in keys):
        weights = amounts = amounts.clip(feedback.MIN_WEIGHT, feedback.MAX_WEIGHT).astype("f4")
    columns.clear()
    if is_positive.all():
        return Events.from_columns(users, items, times, weights), counts
    times, weights = (None if array is None else array[is_positive] for array in (times, weights))
    events = Events.from_columns(
        users.apply_mask(is_positive), items.apply_mask(is_positive), times, weights
    )
    if (is_negative := ~is_positive & is_valid).any():
        negatives = Events.from_columns(
            users.apply_mask(is_negative), items.apply_mask(is_negative)
        )
        events = replace(events.with_non_positive_pairs(negatives), returns=returns)
    return events, counts


def _find_low_ratings(column: SourceColumn, min_rating: float | None) -> tuple[np.ndarray, str]:
    if min_rating is None:
        return ~parsing.parse_booleans(column), "with a false rating (rating=none would count them)"
    ratings = parsing.parse_numbers(column)
    reason = f"under the threshold of {min_rating:g} (of {ratings.min():g} to {ratings.max():g})"
    if column.values.dtype == np.float32:  # whose 3.3 is 3.29999995
        min_rating = float(np.float32(min_rating))
    return ratings < min_rating, reason


def _convert_times(
    columns: Columns, keys: dict[str, Any], is_used: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return each row's timestamp, and the mask of the rows that are not skipped for it."""
    if "time" in columns:
        is_required = is_used & (not keys.get("skip_missing"))
        times = timestamps.parse_timestamps(columns["time"], keys.get("time_format"), is_required)
        return times, (times != timestamps.NAT) | ~is_used
    if (column := columns.get("basket")) is None:
        return None, np.ones_like(is_used)
    if not are_integers(column.values):
        first_number = keys["basket_count"] - len(column.values) + 1
        times = (pd.factorize(column.codes)[0].astype(np.int64) + first_number) * 10**9
    else:
        times = timestamps.parse_timestamps(column, timestamps.NUMBER, np.zeros_like(is_used))
    if (times == timestamps.NAT).any():  # IDs beyond int64 are replaced by their ranks
        times = sort_ids(parsing.parse_ids(column)).codes.astype(np.int64) * 10**9
    return times, np.ones_like(is_used)
