"""Tests of the samplers and the membership bitmap."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba import njit
from scipy import stats
from support.sgd_reference import get_members

from cofipoints.data.pairs import Pairs
from cofipoints.kernels import interaction_graph
from cofipoints.kernels.sampling import (
    create_sample_buffer,
    sample_group_users,
    sample_negatives,
    sample_positives,
    sample_users,
)

interaction_masks = arrays(bool, st.tuples(st.integers(1, 70), st.integers(1, 140)))


def make_pairs(mask):
    return Pairs.from_indices(*np.nonzero(mask), mask.shape)


@njit
def sample_block(samples, graph, item_users, block):
    sample_users(samples, graph, block)
    sample_positives(samples, graph, samples.items)
    sample_negatives(samples, graph, samples.unobserved)
    sample_group_users(samples, item_users)


def iterate_steps(pairs, block_count, seed=0):
    """Yield each step's user, positives, group users of the first positive, and negatives."""
    samples = create_sample_buffer(seed, positive_count=3, group_user_count=2, negative_count=3)
    for block in range(block_count):
        sample_block(samples, pairs.graph, pairs.item_users, block)
        for s, user in enumerate(samples["users"]):
            yield (
                user,
                *(
                    get_members(samples[field], s)
                    for field in ("items", "group_users", "unobserved")
                ),
            )


@given(interaction_masks, st.integers(0, 2**63), st.booleans())
def test_samplers_return_valid_distinct_members_of_maximum_size(mask, seed, is_exact):
    mask[~mask.any(axis=1), 0] = True
    with pytest.MonkeyPatch.context() as patch:
        if not is_exact:  # as for large data, where pairs share bitmap bits
            patch.setattr(interaction_graph, "_MIN_BIT_BUDGET", 0)
            patch.setattr(interaction_graph, "_BITS_PER_PAIR", 1)
        for user, items, group_users, negatives in iterate_steps(make_pairs(mask), 2, seed):
            assert mask[user, items].all() and mask[group_users, items[0]].all()
            assert not mask[user, negatives].any()
            assert len(set(items)) == len(items) == min(3, mask[user].sum())
            assert (
                len({user, *group_users}) == len(group_users) + 1 == min(3, mask[:, items[0]].sum())
            )
            assert len(set(negatives)) == len(negatives) == min(3, (~mask[user]).sum())


def test_sampled_users_and_sets_are_uniform():
    mask = np.random.default_rng(0).random((700, 11)) < 0.5
    mask[:, 0], mask[5], mask[:, 10] = True, np.arange(11) % 2 == 0, np.arange(700) < 6
    mask[4] = np.arange(11) == 10
    pairs = make_pairs(mask)
    samples = create_sample_buffer(0, positive_count=3, group_user_count=2, negative_count=3)
    counts = {field: Counter() for field in ("users", "items", "unobserved", "group_users")}
    for block in range(20_000):
        sample_block(samples, pairs.graph, pairs.item_users, block)
        counts["users"][samples["users"][block % 256]] += 1
        for field, user in {"items": 5, "unobserved": 5, "group_users": 4}.items():
            counts[field].update(
                tuple(sorted(get_members(samples[field], s)))
                for s in np.flatnonzero(samples["users"] == user)
            )
    expected_outcomes = {
        "users": range(700),
        "items": combinations([0, 2, 4, 6, 8, 10], 3),
        "unobserved": combinations([1, 3, 5, 7, 9], 3),
        "group_users": combinations([0, 1, 2, 3, 5], 2),
    }
    for field, outcomes in expected_outcomes.items():
        assert set(counts[field]) == set(outcomes)
        assert stats.chisquare(list(counts[field].values())).pvalue > 0.001


def test_bitmap_size_is_linear_in_pair_count():
    users = np.arange(200_000)
    assert Pairs.from_indices(users, users, (200_000, 200_000)).graph.bitmap.nbytes <= 1 << 25
