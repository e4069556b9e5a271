"""Heap-based top-k selection, by descending score and then by ascending item index.

The heap root is always the exact admission threshold, so most tiles are skipped when k is small.
`quickselect` is faster for large k; its module docstring compares the two.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int64, uint64

from cofipoints.kernels.aligned_matrix import AlignedMatrix, create_aligned_matrix, get_array_view
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.kernels.jit import inline_kernel, kernel
from cofipoints.kernels.simd import compute_threshold_mask, load_row, store_row

TILE_SIZE = 64
_USER_BATCH_SIZE = 64  # users that read a tile while it is in the L1 cache
_MAX_REPACK_FRACTION = 1 / 8  # up to this fraction of allowed items, new tiles are built


class TopKResult(NamedTuple):
    """Ranked items with their scores, best first.

    Attributes:
        items: int32 item indices of shape `(user_count, k)`, padded with -1.
        scores: float32 scores of the same shape, padded with -inf.
    """

    items: np.ndarray
    scores: np.ndarray


def allocate_top_k(user_count: int, k: int) -> TopKResult:
    """Return a result of shape `(user_count, k)` that holds only padding."""
    return TopKResult(
        np.full((user_count, k), -1, np.int32), np.full((user_count, k), -np.inf, float32)
    )


@inline_kernel
def _ranks_before(score: float32, item: int, other_score: float32, other_item: int) -> bool:
    return (score > other_score) | ((score == other_score) & (item < other_item))


@inline_kernel
def _replace_heap_root(top_k: TopKResult, row: int, size: int, item: int, score: float32) -> None:
    """Replace the root of the min-heap in the last `size` elements of `row`, and sift down.

    The heap is stored in reverse: node n, counted from 1, is at index -n.
    """
    items, scores = top_k.items[row], top_k.scores[row]
    end, node = uint64(len(items)), uint64(1)
    while node + node <= uint64(size):
        child = node + node
        if child < uint64(size):
            left, right = end - child, end - child - uint64(1)
            child += uint64(_ranks_before(scores[left], items[left], scores[right], items[right]))
        if not _ranks_before(score, item, scores[end - child], items[end - child]):
            break
        items[end - node], scores[end - node] = items[end - child], scores[end - child]
        node = child
    items[end - node], scores[end - node] = item, score


@inline_kernel
def _push_item(top_k: TopKResult, row: int, item: int, score: float32) -> None:
    """Insert `item` into the heap of `row` if it ranks before the root."""
    if _ranks_before(score, item, top_k.scores[row, -1], top_k.items[row, -1]):
        _replace_heap_root(top_k, row, top_k.items.shape[1], item, score)


@kernel
def _sort_heaps_ascending(top_k: TopKResult) -> None:
    """Heapsort each row in place, lowest rank first."""
    for row in range(len(top_k.items)):
        items, scores = top_k.items[row], top_k.scores[row]
        for start in range(len(items) - 1):
            item, score = items[start], scores[start]
            items[start], scores[start] = items[-1], scores[-1]
            _replace_heap_root(top_k, row, len(items) - start - 1, item, score)


def _sort_descending(top_k: TopKResult) -> None:
    _sort_heaps_ascending(top_k)
    for array in top_k:
        array[:] = array[:, ::-1]


def select_top_k_of_scores(
    scores: np.ndarray, excluded: CsrPattern, top_k: TopKResult, allowed: np.ndarray | None = None
) -> None:
    """Fill `top_k` from `scores`, of shape `(user_count, item_count)`.

    The entries of `excluded` are overwritten with -inf in `scores`. `allowed` is a boolean item
    mask.
    """
    _push_scores(
        scores, excluded, np.ones(scores.shape[1], bool) if allowed is None else allowed, top_k
    )
    _sort_descending(top_k)


@kernel
def _push_scores(
    scores: np.ndarray, excluded: CsrPattern, allowed: np.ndarray, top_k: TopKResult
) -> None:
    for row in range(len(scores)):
        row_scores, threshold = scores[row], top_k.scores[row, -1]
        for offset in range(excluded.indptr[row], excluded.indptr[row + 1]):
            row_scores[excluded.indices[offset]] = -np.inf
        for start in range(0, len(row_scores), TILE_SIZE):
            if start + TILE_SIZE <= len(row_scores) and not _has_score_above(
                row_scores, allowed, start, threshold
            ):
                continue
            for item in range(start, min(start + TILE_SIZE, len(row_scores))):
                if allowed[item] and row_scores[item] > threshold:
                    _push_item(top_k, row, item, row_scores[item])
                    threshold = top_k.scores[row, -1]


@inline_kernel
def _has_score_above(
    scores: np.ndarray, allowed: np.ndarray, start: int, threshold: float32
) -> bool:
    """Return whether an allowed score of the tile exceeds `threshold`. The loop vectorizes."""
    has_match = False
    for lane in range(TILE_SIZE):
        item = uint64(start + lane)
        has_match |= (scores[item] > threshold) & allowed[item]
    return has_match


class TiledItemFactors(NamedTuple):
    """Item factors in tiles of TILE_SIZE items.

    Attributes:
        tiles: For each tile, one row for each factor and then a row of biases.
        items: The item at each position.
        tile_positions: The position of each item. An omitted item maps to a sentinel tile after the
            last.
        excluded_bits: A uint64 mask of excluded positions for each tile, the sentinel included.
        max_norms: An upper bound of the factor norms of each tile.
        max_biases: An upper bound of the biases of each tile.
    """

    tiles: AlignedMatrix
    items: np.ndarray
    tile_positions: np.ndarray
    excluded_bits: np.ndarray
    max_norms: np.ndarray
    max_biases: np.ndarray


def tile_item_factors(
    factors: np.ndarray, biases: np.ndarray, typical_user_norm: float
) -> TiledItemFactors:
    """Tile all items by descending estimated score, so that later tiles are often pruned."""
    score_estimates = biases + typical_user_norm * np.linalg.norm(factors, axis=1)
    return _build_tiles(factors, biases, np.argsort(-score_estimates, kind="stable"))


def filter_tiles(
    tiled: TiledItemFactors, factors: np.ndarray, biases: np.ndarray, allowed: np.ndarray
) -> TiledItemFactors:
    """Return tiles that exclude the items for which the boolean mask `allowed` is false."""
    is_allowed = allowed[tiled.items]
    if np.count_nonzero(is_allowed) <= _MAX_REPACK_FRACTION * len(is_allowed):
        return _build_tiles(factors, biases, tiled.items[is_allowed])
    return tiled._replace(excluded_bits=_pack_excluded_bits(is_allowed))


def _pack_excluded_bits(is_allowed: np.ndarray) -> np.ndarray:
    padded = np.zeros((-(-len(is_allowed) // TILE_SIZE) + 1) * TILE_SIZE, bool)
    padded[: len(is_allowed)] = is_allowed
    return np.packbits(~padded, bitorder="little").view("<u8")


def _build_tiles(factors: np.ndarray, biases: np.ndarray, items: np.ndarray) -> TiledItemFactors:
    tile_items = np.pad(items, (0, -len(items) % TILE_SIZE), mode="edge").reshape(-1, TILE_SIZE)
    positions = np.full(len(factors), tile_items.size, np.uint32)
    positions[items] = np.arange(len(items))
    rows_per_tile = factors.shape[1] + 1
    tiles = create_aligned_matrix(len(tile_items) * rows_per_tile, TILE_SIZE)
    tile_view = get_array_view(tiles).reshape(len(tile_items), rows_per_tile, TILE_SIZE)
    tile_view[:, :-1], tile_view[:, -1] = factors[tile_items].transpose(0, 2, 1), biases[tile_items]
    margin = float32(1e-3)  # covers the float32 rounding error of a score
    norms = np.sqrt(np.einsum("tfi,tfi->ti", tile_view[:, :-1], tile_view[:, :-1])) * (1 + margin)
    max_biases = (tile_view[:, -1] + margin * np.abs(tile_view[:, -1])).max(axis=1)
    excluded_bits = _pack_excluded_bits(np.ones(len(items), bool))
    return TiledItemFactors(tiles, items, positions, excluded_bits, norms.max(axis=1), max_biases)


def select_top_k_of_factors(
    factors: np.ndarray, tiled: TiledItemFactors, excluded: CsrPattern, top_k: TopKResult
) -> None:
    """Fill `top_k` from the inner products of user `factors`, without a score matrix."""
    user_masks = np.empty((_USER_BATCH_SIZE, len(tiled.excluded_bits)), uint64)
    norms = np.linalg.norm(factors, axis=1)
    _push_tile_scores(
        factors, norms, tiled, excluded, top_k, user_masks, create_aligned_matrix(1, TILE_SIZE)
    )
    _sort_descending(top_k)


@kernel
def _push_tile_scores(
    factors: np.ndarray,
    norms: np.ndarray,
    tiled: TiledItemFactors,
    excluded: CsrPattern,
    top_k: TopKResult,
    user_masks: np.ndarray,
    scratch: AlignedMatrix,
) -> None:
    factor_count = factors.shape[1]
    for start in range(0, len(factors), _USER_BATCH_SIZE):
        stop = min(start + _USER_BATCH_SIZE, len(factors))
        for row in range(start, stop):
            mask = user_masks[row - start]
            for tile in range(len(mask)):
                mask[tile] = tiled.excluded_bits[tile]
            for offset in range(excluded.indptr[row], excluded.indptr[row + 1]):
                position = tiled.tile_positions[excluded.indices[offset]]
                mask[position // TILE_SIZE] |= uint64(1) << uint64(position % TILE_SIZE)
        for tile in range(len(tiled.max_norms)):
            for row in range(start, stop):
                threshold = top_k.scores[row, -1]
                if norms[row] * tiled.max_norms[tile] + tiled.max_biases[tile] < threshold:
                    continue  # pruned by the Cauchy-Schwarz bound
                scores = load_row(tiled.tiles, tile * (factor_count + 1) + factor_count)
                for f in range(factor_count):
                    scores += factors[row, f] * load_row(tiled.tiles, tile * (factor_count + 1) + f)
                candidates = (
                    compute_threshold_mask(scores, threshold) & ~user_masks[row - start, tile]
                )
                if candidates:
                    store_row(scratch, 0, scores)
                while candidates:
                    lane = int64(trailing_zeros(candidates))
                    _push_item(
                        top_k, row, tiled.items[tile * TILE_SIZE + lane], scratch[0].elements[lane]
                    )
                    remaining_mask = compute_threshold_mask(scores, top_k.scores[row, -1])
                    candidates &= (candidates - uint64(1)) & remaining_mask
