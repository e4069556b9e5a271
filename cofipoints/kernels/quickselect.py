"""Streaming top-k selection by quickselect, in amortized constant time for each candidate.

An entry is a uint64 that packs an index and a float32 score. Entries order by score, and ties by
descending index, so the largest entry is the best. 0 is padding.

`topk` has a second selector, a heap, because neither is the faster one for every k. For k from 100
to 1000 in a sparse product, the heap takes 1.6 to 6 times as long. For k = 5, quickselect is up to
1.7 times slower, and still up to 7% slower with a buffer tuned for it: its threshold rises only
when the buffer is full, so fewer tiles are skipped.
"""

import numpy as np
from numpy import float32, uint32, uint64

from cofipoints.kernels.jit import Int, inline_kernel, kernel
from cofipoints.kernels.topk import TopKResult

_SIGN_BIT = uint32(1 << 31)


def create_candidate_buffer(k: int) -> np.ndarray:
    """Return the uint64 buffer of `push_candidate`, with capacity 2k + 64."""
    return np.zeros(2 * k + 64, uint64)


@inline_kernel
def pack_entry(index: Int, score: float32) -> uint64:
    """Return the entry of `index` and `score`."""
    bits = float32(score).view(uint32)
    sort_key = uint32(~bits) if bits & _SIGN_BIT else uint32(bits | _SIGN_BIT)
    return (uint64(sort_key) << uint64(32)) | uint64(uint32(~uint32(index)))


@inline_kernel
def _unpack_score(entry: uint64) -> float32:
    """Return the score of a packed entry."""
    sort_key = uint32(entry >> uint64(32))
    return uint32(uint32(sort_key ^ _SIGN_BIT) if sort_key & _SIGN_BIT else uint32(~sort_key)).view(
        float32
    )


@inline_kernel
def _partition_top_k(candidates: np.ndarray, size: int, k: int) -> None:
    """Move the k largest of `size` distinct entries to the front, the k-th to index k - 1."""
    low, high = 0, size - 1
    while low < high:
        middle = uint64((low + high) >> 1)
        pivot, boundary = candidates[middle], low
        candidates[middle] = candidates[uint64(high)]
        for index in range(low, high):  # an unconditional swap avoids branch mispredictions
            entry = candidates[uint64(index)]
            candidates[uint64(index)], candidates[uint64(boundary)] = (
                candidates[uint64(boundary)],
                entry,
            )
            boundary += 1 if entry > pivot else 0
        candidates[uint64(high)], candidates[uint64(boundary)] = (
            candidates[uint64(boundary)],
            pivot,
        )
        if boundary >= k - 1:
            high = boundary - 1
        if boundary <= k - 1:
            low = boundary + 1


@inline_kernel
def push_candidate(
    candidates: np.ndarray, size: int, k: int, entry: uint64, threshold: float32
) -> tuple[int, float32]:
    """Append `entry`, and reduce the buffer to its k largest entries when it is full.

    Returns:
        The new size, and the threshold below which a score cannot enter the top k.
    """
    candidates[uint64(size)] = entry
    if size + 1 < len(candidates):
        return size + 1, threshold
    _partition_top_k(candidates, size + 1, k)
    return k, _unpack_score(candidates[k - 1])


@inline_kernel
def select_best_entries(candidates: np.ndarray, size: int, top_entries: np.ndarray) -> None:
    """Fill `top_entries` with the largest of `size` candidates, unsorted and padded with 0."""
    if size > len(top_entries):
        _partition_top_k(candidates, size, len(top_entries))
    for index in range(len(top_entries)):
        top_entries[index] = candidates[index] if index < size else uint64(0)


def unpack_entries(entries: np.ndarray, top_k: TopKResult) -> None:
    """Sort each row of `entries` in place, and unpack it to `top_k` in descending order."""
    entries.sort()
    _write_reversed(entries, top_k)


@kernel
def _write_reversed(entries: np.ndarray, top_k: TopKResult) -> None:
    for row in range(len(entries)):
        for index, entry in enumerate(entries[row, ::-1]):
            top_k.items[row, index] = ~np.int32(entry)
            top_k.scores[row, index] = _unpack_score(entry) if entry else float32(-np.inf)
