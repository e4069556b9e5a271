"""Selects events to hold out. Experiments and the hold-outs inside `fit` share these functions."""

import numpy as np


def count_later_baskets(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return for each event the number of its user's distinct timestamps that are later.

    Args:
        users: The user index of each event, in ascending order.
        times: The timestamp of each event.
    """
    order = np.lexsort((times, users))
    basket_numbers = np.cumsum(np.diff(times[order], prepend=0) != 0)
    last_indices = np.cumsum(np.bincount(users)) - 1
    counts = np.empty(len(users), np.uint32)
    counts[order] = basket_numbers[last_indices[users]] - basket_numbers
    return counts


def mask_period(
    times: np.ndarray, start: int, duration: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the events before `start`, and of those in the period from `start`.

    Times are in nanoseconds. The period excludes its end, and has none without `duration`.
    """
    is_before = times < start
    return is_before, ~is_before if duration is None else ~is_before & (times < start + duration)


def mask_basket(
    later_counts: np.ndarray, users: np.ndarray, rank: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the training events, and of one basket of each user.

    Args:
        later_counts: The result of `count_later_baskets`.
        users: The user index of each event.
        rank: 0 selects each user's last basket, 1 the one before, and so on. Later baskets are in
            neither mask. A user with no earlier basket is not held out.
    """
    is_earlier = later_counts > rank
    is_held_out = (np.bincount(users, is_earlier) > 0)[users]
    return is_earlier | ~is_held_out, is_held_out & (later_counts == rank)
