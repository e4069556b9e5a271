"""Computes each row's signed amount."""

import numpy as np
import pandas as pd

from cofipoints.data.id_mapping import get_indices
from cofipoints.io.columns.encoded_column import Columns, SourceColumn
from cofipoints.io.columns.parsing import parse_numbers
from cofipoints.io.reader_options import format_advice
from cofipoints.io.schema.column_aliases import normalize_name

MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30  # float32 neither overflows nor rounds them to 0
_EVENT_TYPES = {
    1: "view viewed pageview pv viewitem productview detail click clicked cart addtocart addcart "
    "addedtocart checkout begincheckout purchase purchased buy bought order ordered transaction "
    "sale like liked fav favorite favourite wishlist addtowishlist bookmark save share play played "
    "listen watch read download install follow subscribe rate review comment",
    0: "impression "
    "dislike disliked thumbsdown downvote hide hidden skip skipped block notinterested",
    -1: "refund refunded return returned cancel canceled cancelled cancellation removefromcart "
    "removedfromcart remove removefromwishlist unlike unfavorite unfollow unsubscribe uninstall",
}
DEFAULT_EVENT_WEIGHTS = {
    name: weight for weight, names in _EVENT_TYPES.items() for name in names.split()
}


def compute_amounts(columns: Columns, event_weights: dict[str, float] | None) -> np.ndarray | None:
    """Return each row's weight times its event type's weight. A negative amount is a return."""
    amounts, advice = None, f"; to ignore the column, {format_advice('weight=none')}"
    if "weight" in columns:
        amounts = parse_numbers(columns["weight"], advice).clip(-MAX_WEIGHT, MAX_WEIGHT)
    if (column := columns.get("event")) is not None:
        factors = _get_event_weights(column, event_weights)[column.codes]
        amounts = np.ones(len(factors)) if amounts is None else amounts
        return np.where(factors < 0, -np.abs(amounts), amounts * factors)
    return amounts


def _get_event_weights(column: SourceColumn, event_weights: dict[str, float] | None) -> np.ndarray:
    names = column.values.astype(str)
    if event_weights is None:
        weights = np.array([DEFAULT_EVENT_WEIGHTS.get(normalize_name(n), np.nan) for n in names])
    else:
        indices = get_indices(pd.Index(list(event_weights)), column.values)
        weights = np.append(np.clip(list(event_weights.values()), 0, MAX_WEIGHT), np.nan)[indices]
    is_unknown = np.isnan(weights)
    entries = zip(names[:20], np.nan_to_num(weights, nan=1).clip(0), strict=False)
    example = "events=" + ",".join(f"{name}:{weight:g}" for name, weight in entries)
    column.validate_values(
        is_unknown,
        f"has no weight in events (unknown types: {', '.join(names[is_unknown][:20])}); with 0 for "
        f"a type that is not positive, {format_advice(example, 'event=none')}",
    )
    return weights
