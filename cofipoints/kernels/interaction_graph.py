"""The CSR pattern of the training pairs, with a bitmap filter for membership tests."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from cofipoints.kernels.jit import Int, inline_kernel, kernel

_MIN_BIT_BUDGET = 1 << 27  # a bitmap may use this many bits whatever the pair count
_BITS_PER_PAIR = 32


class CsrPattern(NamedTuple):
    """A CSR matrix without values. Both arrays are uint32, and each row is sorted."""

    indptr: np.ndarray
    indices: np.ndarray


class InteractionGraph(NamedTuple):
    """The user-item CSR pattern and a bitmap of its entries, of size linear in the pair count.

    Pair (u, i) has bit u of diagonal (i - u) mod `diagonal_count`, so one 64-bit word covers the
    pairs (u, i), (u + 1, i + 1), ... If `diagonal_count < item_count`, pairs share bits and a set
    bit can be a false positive.
    """

    user_items: CsrPattern
    user_count: int
    item_count: int
    diagonal_count: int
    bitmap: np.ndarray


def _count_diagonals(user_count: int, item_count: int, pair_count: int) -> int:
    max_diagonal_count = max(_MIN_BIT_BUDGET, _BITS_PER_PAIR * pair_count) // user_count
    return 1 << (min(item_count, max_diagonal_count) - 1).bit_length()


def get_bitmap_size_bytes(user_count: int, item_count: int, pair_count: int) -> int:
    """Return the size of `InteractionGraph.bitmap` for data of this size."""
    return user_count * _count_diagonals(user_count, item_count, pair_count) // 8


def build_graph(user_items: CsrPattern, item_count: int) -> InteractionGraph:
    """Return the interaction graph of a user-item pattern."""
    user_count = len(user_items.indptr) - 1
    diagonal_count = _count_diagonals(user_count, item_count, len(user_items.indices))
    bitmap = np.zeros(user_count * diagonal_count // 64 + 1, uint64)
    graph = InteractionGraph(user_items, user_count, item_count, diagonal_count, bitmap)
    _fill_bitmap(graph)
    return graph


@inline_kernel
def _get_bit_index(graph: InteractionGraph, user: int, item: int) -> uint64:
    return uint64(((item - user) & (graph.diagonal_count - 1)) * graph.user_count + user)


@kernel
def _fill_bitmap(graph: InteractionGraph) -> None:
    indptr, items = graph.user_items
    for user in range(graph.user_count):
        for pair in range(indptr[user], indptr[user + 1]):
            bit_index = _get_bit_index(graph, user, items[pair])
            graph.bitmap[bit_index >> uint64(6)] |= uint64(1) << (bit_index & uint64(63))


@inline_kernel
def get_diagonal_bits(graph: InteractionGraph, user: Int, item: Int) -> tuple[uint64, Int]:
    """Return the bits of (user, item), (user + 1, item + 1), ..., and the number of valid bits."""
    bit_index = _get_bit_index(graph, user, item)
    shift = bit_index & uint64(63)
    valid_bit_count = min(64 - np.int64(shift), graph.user_count - user, graph.item_count - item)
    return graph.bitmap[bit_index >> uint64(6)] >> shift, valid_bit_count


@inline_kernel
def has_entry(pattern: CsrPattern, row: int, column: int) -> bool:
    """Return whether `pattern` contains (row, column), by branchless binary search."""
    low = np.int64(pattern.indptr[row])
    count = np.int64(pattern.indptr[row + 1] - pattern.indptr[row])
    while count > 1:
        half = count >> 1
        low += half if pattern.indices[uint64(low + half)] <= column else 0
        count -= half
    return bool(count > 0 and pattern.indices[uint64(low)] == column)


@inline_kernel
def is_observed(graph: InteractionGraph, user: Int, item: Int) -> bool:
    """Return whether (user, item) is a training pair."""
    if not get_diagonal_bits(graph, user, item)[0] & uint64(1):
        return False
    return graph.diagonal_count >= graph.item_count or has_entry(graph.user_items, user, item)


@kernel
def find_entries(
    pattern: CsrPattern, rows: np.ndarray, columns: np.ndarray, is_present: np.ndarray
) -> None:
    """Set `is_present[n]` to whether (rows[n], columns[n]) is an entry. Index -1 never matches."""
    for n in range(len(rows)):
        is_present[n] = rows[n] >= 0 and has_entry(pattern, rows[n], columns[n])
