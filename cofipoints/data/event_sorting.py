"""Sorts events by (user, item) with packed integer keys."""

import numpy as np
import pyarrow.compute as pc

_KEY_BITS = 64


def sort_events(
    users: np.ndarray, items: np.ndarray, shape: tuple[int, int], columns: list[np.ndarray | None]
) -> tuple[np.ndarray, int, list[np.ndarray | None]]:
    """Sort events by (user, item), stably.

    Returns:
        The sorted uint64 keys `user << item_bits | item`, `item_bits`, and the sorted `columns`.
    """
    user_bits, item_bits, row_bits = (int(count).bit_length() for count in (*shape, len(users)))
    keys = users.astype(np.uint64)
    keys <<= item_bits
    keys |= items.astype(np.uint32, copy=False)
    if (keys[1:] >= keys[:-1]).all():
        return keys, item_bits, columns
    if all(column is None for column in columns):
        keys.sort()
        return keys, item_bits, columns
    order: np.ndarray
    if user_bits + item_bits + row_bits <= _KEY_BITS:
        # The row index is packed into the low bits: sort is several times faster than argsort.
        keys <<= row_bits
        keys |= np.arange(len(keys), dtype=np.uint32)
        keys.sort()
        order = keys.astype(np.uint32)
        order &= (1 << row_bits) - 1
        keys >>= row_bits
    else:
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
    sorted_columns = [
        None if column is None else pc.take(column, order).to_numpy() for column in columns
    ]
    return keys, item_bits, sorted_columns
