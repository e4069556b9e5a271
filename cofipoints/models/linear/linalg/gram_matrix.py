"""The lower triangle of XᵀX, by a sparse product or, for dense binary X, by bitset popcounts."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numba import types
from numba.core.typing import Context
from numba.extending import intrinsic
from numpy import uint64

from cofipoints.data.pairs import Pairs
from cofipoints.kernels.aligned_matrix import allocate_aligned
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.simd import Intrinsic
from cofipoints.kernels.sparse import CsrMatrix, get_row_range, get_value
from cofipoints.ranking.sparse_item_weights import make_weighted_csr, transpose_matrix
from cofipoints.utils.parallel import map_in_threads

_ROWS_PER_BLOCK = 64
_MIN_PARALLEL_SECONDS = 0.01
_BITS_PER_WORD = 64
_WORDS_PER_BLOCK = 512  # of each bitset, so that a block of rows stays in the cache
_WORDS_PER_CACHE_LINE = 8


def compute_lower_gram(
    train: Pairs, dtype: np.dtype, thread_count: int, check_cancelled: Callable[[], None]
) -> np.ndarray:
    """Return XᵀX with zeros above the diagonal. Both algorithms give bit-identical results."""
    gram = np.zeros((train.item_count, train.item_count), dtype)
    bitset_seconds, sparse_seconds = (
        _estimate_bitset_seconds(train),
        _estimate_sparse_seconds(train),
    )
    if min(bitset_seconds, sparse_seconds) < _MIN_PARALLEL_SECONDS:
        thread_count = 1
    if bitset_seconds < sparse_seconds:
        add_rows = partial(_count_lower_rows, _build_bitsets(train))
    else:
        user_items = make_weighted_csr(train)
        item_users = transpose_matrix(user_items, train.item_count, thread_count)
        add_rows = partial(_sum_lower_rows, item_users, user_items)

    def fill_block(start: int) -> None:
        add_rows(start, gram[start : start + _ROWS_PER_BLOCK])
        check_cancelled()

    map_in_threads(
        fill_block, range(0, len(gram), _ROWS_PER_BLOCK)[::-1], thread_count
    )  # the longest first
    return gram


def _estimate_sparse_seconds(train: Pairs) -> float:
    """Estimate the time of the sparse product, from measured costs per pair and per product."""
    return 3e-8 * len(train) + 6e-10 * np.square(train.user_degrees, dtype=float).sum()


def _estimate_bitset_seconds(train: Pairs) -> float:
    """Estimate the bitset time, from costs per entry and per word. Bitsets hold no weights."""
    if train.weights is not None:
        return math.inf
    return train.item_count**2 / 2 * (1.2e-8 + 1.5e-10 * train.user_count / _BITS_PER_WORD)


def _build_bitsets(train: Pairs) -> np.ndarray:
    """Return a bitset of users for each item, padded to whole cache lines."""
    word_count = _WORDS_PER_CACHE_LINE * math.ceil(
        train.user_count / (_WORDS_PER_CACHE_LINE * _BITS_PER_WORD)
    )
    bitsets = allocate_aligned(train.item_count * word_count, np.dtype(uint64)).reshape(
        -1, word_count
    )
    _set_user_bits(train.user_items, bitsets)
    return bitsets


@kernel
def _sum_lower_rows(
    item_users: CsrMatrix, user_items: CsrMatrix, start: int, rows: np.ndarray
) -> None:
    """Add the lower triangle of XᵀX to `rows`, of which the first is that of item `start`."""
    for item, sums in enumerate(rows, start):
        for user_entry in get_row_range(item_users, item):
            weight = item_users.values[user_entry]
            for item_entry in get_row_range(user_items, item_users.indices[user_entry]):
                if user_items.indices[item_entry] > item:
                    break
                sums[user_items.indices[item_entry]] += weight * get_value(user_items, item_entry)


@kernel
def _set_user_bits(user_items: CsrPattern, bitsets: np.ndarray) -> None:
    for user in range(len(user_items.indptr) - 1):
        for item in user_items.indices[user_items.indptr[user] : user_items.indptr[user + 1]]:
            bitsets[item, user // _BITS_PER_WORD] |= uint64(1) << uint64(user % _BITS_PER_WORD)


@intrinsic
def _count_set_bits(_: Context, word: types.Integer) -> Intrinsic:
    """Return the number of set bits in `word`."""
    return word(word), lambda _, builder, __, values: builder.ctpop(values[0])


@inline_kernel
def _count_intersection(left: np.ndarray, right: np.ndarray) -> uint64:
    count = uint64(0)
    for word in range(len(left)):
        count += _count_set_bits(left[word] & right[word])
    return count


@kernel
def _count_lower_rows(bitsets: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Add the same entries as `_sum_lower_rows`, as sizes of bitset intersections."""
    for first_word in range(0, bitsets.shape[1], _WORDS_PER_BLOCK):
        words = slice(first_word, first_word + _WORDS_PER_BLOCK)
        for other_item in range(start + len(rows)):
            for item in range(max(start, other_item), start + len(rows)):
                rows[item - start, other_item] += _count_intersection(
                    bitsets[item][words], bitsets[other_item][words]
                )
