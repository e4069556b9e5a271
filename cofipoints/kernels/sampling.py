"""Vectorizable sampling of the users, positives, groups and negatives of a block of SGD steps.

The marginal distribution of each step is uniform over users, positive sets and negative items.
Within a block the users are consecutive from a random start, as are the negatives before rejection
sampling, so their rows are read sequentially. `s` is the index of a step in its block, and `k` is
the index of a member in a set.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int32, int64, uint32, uint64

from cofipoints.kernels.aligned_matrix import allocate_aligned
from cofipoints.kernels.interaction_graph import (
    CsrPattern,
    InteractionGraph,
    get_diagonal_bits,
    is_observed,
)
from cofipoints.kernels.jit import Int, inline_kernel
from cofipoints.kernels.random import draw_bits, hash_counter, scale_to_range, seek_block

BLOCK_SIZE = 256

type SampleBuffer = Any  # a NumPy record; compiled code reads its fields as attributes
type SampledSets = SampleBuffer  # the set of step s is indices[:sizes[s], s]


def create_sample_buffer(
    seed: int, positive_count: int = 1, group_user_count: int = 0, negative_count: int = 1
) -> SampleBuffer:
    """Return one thread's buffer for the samples of a block.

    It is a single record, so all sizes and offsets are compile-time constants and the loops over a
    set unroll.

    Args:
        seed: The seed of the random number generator.
        positive_count: The maximum size of a set of `items`.
        group_user_count: The maximum size of a set of `group_users`, without the step's user.
        negative_count: The maximum size of a set of `unobserved` items.
    """

    def make_sets_dtype(size: int) -> np.dtype:
        return np.dtype(
            [
                ("indices", uint32, (size, BLOCK_SIZE)),
                ("sizes", uint32, (BLOCK_SIZE,)),
                ("member_weights", float32, (BLOCK_SIZE,)),
            ]
        )

    fields = [
        ("users", uint32, (BLOCK_SIZE,)),
        ("row_starts", uint32, (BLOCK_SIZE,)),  # of the CSR row that each step samples from
        ("row_lengths", uint32, (BLOCK_SIZE,)),
        ("items", make_sets_dtype(positive_count)),
        ("group_users", make_sets_dtype(group_user_count)),
        ("unobserved", make_sets_dtype(negative_count)),
        ("sample_weights", float32, (BLOCK_SIZE,)),  # the multiplier of each step's loss
        ("score_gradients", float32, (negative_count, BLOCK_SIZE)),
        ("rng_state", uint64, (2,)),
    ]
    samples = allocate_aligned(1, np.dtype(fields))[0]
    samples["rng_state"][0], samples["sample_weights"] = seed, 1
    return samples


@inline_kernel
def _fill_consecutive(out: np.ndarray, start: Int, modulus: int) -> None:
    """Write (start + s) mod `modulus` to `out[s]` for each step s."""
    offset, start = 0, int64(start)
    while offset < BLOCK_SIZE:
        run_length = min(BLOCK_SIZE - offset, modulus - start)
        for t in range(run_length):
            out[uint64(offset + t)] = start + t
        offset, start = offset + run_length, 0


@inline_kernel
def sample_users(samples: SampleBuffer, graph: InteractionGraph, block: int) -> None:
    """Seed the generator for `block`, sample its users and look up their CSR rows."""
    seek_block(samples.rng_state, block)
    _fill_consecutive(
        samples.users,
        scale_to_range(draw_bits(samples.rng_state), graph.user_count),
        graph.user_count,
    )
    indptr, offset = graph.user_items.indptr, 0
    while offset < BLOCK_SIZE:
        user: Int = int64(samples.users[offset])
        run_length = min(BLOCK_SIZE - offset, graph.user_count - user)
        for t in range(run_length):
            row_start, row_end = indptr[uint64(user + t)], indptr[uint64(user + t + 1)]
            samples.row_starts[uint64(offset + t)] = row_start
            samples.row_lengths[uint64(offset + t)] = row_end - row_start
        offset += run_length


@inline_kernel
def _assign_size(sets: SampledSets, s: int, population_size: int) -> None:
    sets.sizes[s] = min(uint32(population_size), uint32(len(sets.indices)))
    if len(sets.indices) > 1:
        sets.member_weights[s] = float32(1) / float32(int32(sets.sizes[s]))


@inline_kernel
def _sample_offsets(samples: SampleBuffer, sets: SampledSets) -> None:
    """Sample distinct offsets below `samples.row_lengths` with Floyd's algorithm.

    `sets.indices[k, s]` is unspecified for k >= `sets.sizes[s]`.
    """
    for s in range(BLOCK_SIZE):
        _assign_size(sets, s, samples.row_lengths[s])
    for k in range(len(sets.indices)):
        key = draw_bits(samples.rng_state)
        for s in range(BLOCK_SIZE):
            row_length = int32(samples.row_lengths[s])
            floyd_bound = int32(row_length - int32(sets.sizes[s]) + k)
            max_offset = max(int32(min(floyd_bound, int32(row_length - 1))), int32(0))
            offset = scale_to_range(hash_counter(key, s), max_offset + 1)
            for previous in range(len(sets.indices) - 1):
                is_duplicate = (previous < k) & (sets.indices[previous, s] == offset)
                offset = uint32(max_offset) if is_duplicate else offset
            sets.indices[k, s] = offset


@inline_kernel
def _convert_offsets_to_items(
    samples: SampleBuffer, graph: InteractionGraph, sets: SampledSets
) -> None:
    for k in range(len(sets.indices)):
        for s in range(BLOCK_SIZE):
            sets.indices[k, s] = graph.user_items.indices[
                samples.row_starts[s] + sets.indices[k, s]
            ]


@inline_kernel
def sample_positives(samples: SampleBuffer, graph: InteractionGraph, sets: SampledSets) -> None:
    """Sample a set of each user's observed items, without replacement."""
    _sample_offsets(samples, sets)
    _convert_offsets_to_items(samples, graph, sets)


@inline_kernel
def sample_weighted_positives(
    samples: SampleBuffer, graph: InteractionGraph, sets: SampledSets, weights: np.ndarray
) -> None:
    """Sample as `sample_positives`, and multiply each sample weight by its set's mean weight.

    `weights` has one element for each pair, or is empty for unweighted data.
    """
    _sample_offsets(samples, sets)
    if len(weights):
        for s in range(BLOCK_SIZE):
            total = float32(0)
            for k in range(sets.sizes[s]):
                total += weights[samples.row_starts[s] + sets.indices[k, s]]
            samples.sample_weights[s] *= total / float32(sets.sizes[s])
    _convert_offsets_to_items(samples, graph, sets)


@inline_kernel
def sample_group_users(samples: SampleBuffer, item_users: CsrPattern) -> None:
    """Sample a set of other users of each step's first positive item.

    It overwrites `row_starts` and `row_lengths`, so call it after the other samplers.
    """
    group_users = samples.group_users
    for s in range(BLOCK_SIZE):
        item = samples.items.indices[0, s]
        samples.row_starts[s] = item_users.indptr[item]
        samples.row_lengths[s] = (
            item_users.indptr[item + uint32(1)] - samples.row_starts[s] - uint32(1)
        )
    _sample_offsets(samples, group_users)
    for k in range(len(group_users.indices)):
        for s in range(BLOCK_SIZE):
            group_users.indices[k, s] = item_users.indices[
                samples.row_starts[s] + group_users.indices[k, s]
            ]
        for s in range(BLOCK_SIZE):
            # Replace the step's user with the row's last user, which was not sampled.
            if group_users.indices[k, s] == samples.users[s]:
                group_users.indices[k, s] = item_users.indices[
                    samples.row_starts[s] + samples.row_lengths[s]
                ]


@inline_kernel
def _resample_negative(
    samples: SampleBuffer, graph: InteractionGraph, sets: SampledSets, k: int, s: Int
) -> None:
    """Resample member k of step s until it is unobserved and not a duplicate in its set."""
    while k < sets.sizes[s]:
        item = sets.indices[k, s]
        is_rejected = is_observed(graph, samples.users[s], item)
        for previous in range(k):
            is_rejected |= sets.indices[previous, s] == item
        if not is_rejected:
            return
        sets.indices[k, s] = scale_to_range(draw_bits(samples.rng_state), graph.item_count)


@inline_kernel
def sample_negatives(samples: SampleBuffer, graph: InteractionGraph, sets: SampledSets) -> None:
    """Sample a set of each user's unobserved items. It is empty if the user has every item."""
    for s in range(BLOCK_SIZE):
        _assign_size(sets, s, graph.item_count - samples.row_lengths[s])
    for k in range(len(sets.indices)):
        items = sets.indices[k]
        _fill_consecutive(
            items, scale_to_range(draw_bits(samples.rng_state), graph.item_count), graph.item_count
        )
        s = 0
        while s < BLOCK_SIZE:
            observed_bits, run_length = get_diagonal_bits(
                graph, int64(samples.users[s]), int64(items[s])
            )
            unobserved_run: Int = int64(trailing_zeros(observed_bits))
            if unobserved_run < min(run_length, BLOCK_SIZE - s):
                _resample_negative(samples, graph, sets, k, s + unobserved_run)
            s += min(unobserved_run + 1, run_length)
        has_duplicates = uint32(0)
        for previous in range(k):
            for s in range(BLOCK_SIZE):
                has_duplicates = uint32(
                    has_duplicates | uint32(sets.indices[previous, s] == items[s])
                )
        if has_duplicates:
            for s in range(BLOCK_SIZE):
                _resample_negative(samples, graph, sets, k, s)


@inline_kernel
def is_selected(index: int, fraction: float) -> bool:
    """Return true for `fraction` of the values of `index`, evenly spaced."""
    return int((index + 1) * fraction) > int(index * fraction)
