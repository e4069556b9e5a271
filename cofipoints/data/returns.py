"""Subtracts returns from earlier purchases."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cofipoints.data.events import Events


def subtract_returns(
    pair_keys: np.ndarray, amounts: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """Return the amounts after each return has canceled its pair's latest earlier purchases."""
    rows = np.flatnonzero(pd.Index(pair_keys).isin(pair_keys[amounts < 0]))
    sort_keys = [amounts[rows] < 0] if times is None else [amounts[rows] < 0, times[rows]]
    rows = rows[np.lexsort(sort_keys)[::-1]]  # latest first; at equal times, returns first
    # Backwards in time, the remaining amount is the running maximum of the running total.
    pairs = pair_keys[rows]
    totals = pd.Series(amounts[rows]).groupby(pairs).cumsum().groupby(pairs).cummax().clip(lower=0)
    remaining = (totals - totals.groupby(pairs).shift(fill_value=0)).to_numpy()
    net_amounts = amounts.copy()
    net_amounts[rows] = np.where(remaining > 1e-6 * np.abs(amounts[rows]), remaining, 0)
    return net_amounts


def apply_returns(events: Events, returns: Events) -> Events:
    """Return `events` net of `returns`, whose weights are the returned amounts. Both have times."""
    pairs, returned = events.pairs, returns.pairs
    columns, return_columns = pairs.event_columns, returned.event_columns
    assert columns is not None and return_columns is not None and return_columns.weights is not None
    users, items = returns.get_pair_indices(events)
    is_known = (users >= 0) & (items >= 0)
    return_keys = np.where(is_known, users.astype(np.int64) * pairs.item_count + items, -1)
    keys = np.repeat(pairs.users.astype(np.int64) * pairs.item_count + pairs.items, pairs.counts)
    amounts = np.ones(len(keys)) if columns.weights is None else columns.weights
    net_amounts = subtract_returns(
        np.concatenate([keys, np.repeat(return_keys, returned.counts)]),
        np.concatenate([amounts, -return_columns.weights], dtype=float),
        np.concatenate([pairs.event_times, returned.event_times]),
    )[: len(keys)]
    if columns.weights is not None:
        pairs = replace(pairs, event_columns=replace(columns, weights=net_amounts))
    return replace(events, pairs=pairs).apply_event_mask(net_amounts > 0)
