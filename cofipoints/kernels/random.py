"""Counter-based random numbers: a block's samples depend only on the seed and the block index.

`rng_state` is a uint64 array of two elements: the seed and the state of a SplitMix64 generator.
"""

import numpy as np
from numpy import uint32, uint64

from cofipoints.kernels.jit import Int, inline_kernel

_GOLDEN_GAMMA = uint64(0x9E3779B97F4A7C15)


@inline_kernel
def _mix_bits(x: uint64) -> uint64:
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@inline_kernel
def seek_block(rng_state: np.ndarray, block: int) -> None:
    """Reset the generator to the start of the sequence of `block`."""
    rng_state[1] = _mix_bits(_mix_bits(rng_state[0]) + uint64(block) * _GOLDEN_GAMMA)


@inline_kernel
def draw_bits(rng_state: np.ndarray) -> uint32:
    """Advance the generator and return 32 random bits."""
    rng_state[1] += _GOLDEN_GAMMA
    return uint32(_mix_bits(rng_state[1]) >> uint64(32))


@inline_kernel
def hash_counter(key: uint32, counter: int) -> uint32:
    """Return a 32-bit hash of `counter`. It is stateless, so a loop over counters vectorizes."""
    x = uint32(key + uint32(counter) * uint32(0x9E3779B9))
    x = uint32((x ^ (x >> uint32(16))) * uint32(0x7FEB352D))
    return uint32((x ^ (x >> uint32(15))) * uint32(0x846CA68B))


@inline_kernel
def scale_to_range(bits: uint32, bound: Int) -> uint32:
    """Map 32 random bits to [0, bound) by multiply-shift."""
    return uint32((uint64(bits) * uint64(uint32(bound))) >> uint64(32))
