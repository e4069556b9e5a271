"""`check_method`: conformance checks of a `Method` on synthetic data.

The docstring of each check states its requirement, and is the error message if it fails.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cofipoints.data.event_columns import EventColumns
from cofipoints.data.pairs import Pairs
from cofipoints.errors import CofiError
from cofipoints.kernels.topk import TopKResult
from cofipoints.models.base import Method
from cofipoints.models.training import train_method
from cofipoints.ranking.query import Query
from cofipoints.ranking.recommender import Recommender
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.utils.validation import Settings

_USER_COUNT, _ITEM_COUNT, _CLUSTER_COUNT = 300, 64, 4
_NANOSECONDS_PER_YEAR = 365 * 24 * 3600 * 10**9


def _generate_pairs(*, times: bool, weights: bool) -> Pairs:
    """Return clustered pairs with repeats. User 0 has every item, and the last user has one."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(_USER_COUNT - 1), 12)
    items = (
        _CLUSTER_COUNT * rng.integers(_ITEM_COUNT // _CLUSTER_COUNT, size=len(users))
        + users % _CLUSTER_COUNT
    )
    users, items = (
        np.r_[users, [0] * _ITEM_COUNT, _USER_COUNT - 1],
        np.r_[items, np.arange(_ITEM_COUNT), 3],
    )
    pairs = Pairs.from_indices(users, items, (_USER_COUNT, _ITEM_COUNT))
    timestamps, raw_weights = (
        rng.integers(_NANOSECONDS_PER_YEAR, size=len(users)),
        rng.lognormal(size=len(users)),
    )
    assert pairs.event_columns is not None
    event_columns = EventColumns(
        pairs.event_columns.indptr, timestamps if times else None, raw_weights if weights else None
    )
    return replace(pairs, event_columns=event_columns)


@dataclass
class _MethodFixture:
    """A method, its parameters, and synthetic data with all the columns that it uses."""

    method: type[Method]
    params: Settings

    @cached_property
    def pairs(self) -> Pairs:
        """The training pairs."""
        return _generate_pairs(times=self.method.uses_times, weights=self.method.uses_weights)

    @cached_property
    def query(self) -> Query:
        """The query for all training users."""
        return Query.from_training(self.pairs.copy_without_matrix_cache())

    @cached_property
    def model(self) -> Recommender:
        """The method, trained on `pairs`."""
        return self.train_recommender(self.pairs)

    @cached_property
    def full_ranking(self) -> TopKResult:
        """The full ranking of `model` for `query`."""
        return self.model.rank_top_k(self.query, _ITEM_COUNT)

    def create_untrained(self) -> Method:
        """Return an untrained model on `pairs`."""
        return self.method.create_untrained(self.params, self.pairs, PredictionSetting(), seed=0)

    def train_recommender(self, pairs: Pairs, thread_count: int = 1) -> Recommender:
        """Return a model that is trained for its full iteration count."""
        return train_method(
            self.method, self.params, pairs, thread_count=thread_count
        ).build_recommender()

    def has_same_ranking(self, model: Recommender, query: Query | None = None) -> bool:
        """Return whether the full ranking of `model` is bit-identical to `full_ranking`."""
        ranking = model.rank_top_k(self.query if query is None else query, _ITEM_COUNT)
        return all(map(np.array_equal, ranking, self.full_ranking, strict=True))


class _Interrupt(BaseException):
    """Simulates Ctrl-C."""


def _is_ranking_complete(model: Recommender, query: Query) -> bool:
    """Return whether each full ranking has exactly the eligible items, by descending score."""
    allowed = np.arange(_ITEM_COUNT) if query.allowed is None else np.flatnonzero(query.allowed)
    for row, (items, scores) in enumerate(zip(*model.rank_top_k(query, _ITEM_COUNT), strict=True)):
        expected_items = np.setdiff1d(allowed, query.exclude.get_row(row))
        is_ordered = (np.diff(scores[: len(expected_items)]) <= 0).all()
        if not (np.array_equal(np.sort(items[items >= 0]), expected_items) and is_ordered):
            return False
    return True


def _are_scores_close(scores: np.ndarray, other_scores: np.ndarray) -> bool:
    scale = np.abs(scores[np.isfinite(scores)]).max(initial=0)
    return np.allclose(scores, other_scores, rtol=0, atol=1e-4 * scale)


def _are_rows_independent(model: Recommender, query: Query) -> bool:
    rows = np.array([5, _USER_COUNT - 1])
    return _are_scores_close(
        model.rank_top_k(query.select_rows(rows), 5).scores, model.rank_top_k(query, 5).scores[rows]
    )


def _check_declarations(fixture: _MethodFixture) -> bool:
    """`schedule` names a parameter, `grid` has valid values, and no estimate is negative."""
    method, params = fixture.method, fixture.method.resolve_params(fixture.params, fixture.pairs)
    for key, values in method.grid.items():
        for value in values:
            method.Params.from_values({key: value}, "grid")
    estimates = method.seconds(params, fixture.pairs), method.memory(params, fixture.pairs)
    return method.schedule in (None, *method.Params.model_fields) and min(estimates) >= 0


def _check_ranking(fixture: _MethodFixture) -> bool:
    """A full ranking has each allowed item that is not excluded, once, by descending score."""
    query, no_exclusions = fixture.query, Pairs.create_empty(fixture.pairs.shape)
    filtered = replace(query, exclude=no_exclusions, allowed=np.arange(_ITEM_COUNT) % 3 == 0)
    return _is_ranking_complete(fixture.model, query) and _is_ranking_complete(
        fixture.model, filtered
    )


def _check_scores(fixture: _MethodFixture) -> bool:
    """With `has_scores`, the scores of `rank_top_k` equal those of `scores`."""
    if not fixture.method.has_scores:
        return True
    scores = np.vstack([block for *_, block in fixture.model.ranker.score_blocks(fixture.query)])
    items, top_scores = fixture.full_ranking
    return _are_scores_close(
        np.take_along_axis(scores, items, axis=1)[items >= 0], top_scores[items >= 0]
    )


def _check_row_independence(fixture: _MethodFixture) -> bool:
    """A user's ranking does not depend on the other users in the query."""
    return _are_rows_independent(fixture.model, fixture.query)


def _check_determinism(fixture: _MethodFixture) -> bool:
    """The seed determines the rankings, for any thread count unless `varies_with_threads`."""
    threads = 1 if fixture.method.varies_with_threads else 2
    return fixture.has_same_ranking(fixture.train_recommender(fixture.pairs, threads))


def _check_checkpoints(fixture: _MethodFixture) -> bool:
    """A checkpoint changes no later result, and later training does not change its ranker."""
    if fixture.method.schedule is None:
        return True
    model = fixture.create_untrained()
    model.advance(model.get_iteration_count(model.params) // 3 + 1, lambda _: None)
    checkpoint = model.build_recommender()
    checkpoint_scores = checkpoint.rank_top_k(fixture.query, 5).scores
    model.advance(model.get_iteration_count(model.params), lambda _: None)
    is_unchanged = np.array_equal(checkpoint_scores, checkpoint.rank_top_k(fixture.query, 5).scores)
    return is_unchanged and fixture.has_same_ranking(model.build_recommender())


def _check_cancellation(fixture: _MethodFixture) -> bool:
    """With a `schedule`, `advance` calls `tick`, and stops if that raises."""
    if fixture.method.schedule is None:
        return True

    def raise_interrupt(_: float) -> None:
        raise _Interrupt

    model = fixture.create_untrained()
    try:
        model.advance(model.get_iteration_count(model.params), raise_interrupt)
    except _Interrupt:
        return True
    return False


def _check_serialization(fixture: _MethodFixture) -> bool:
    """A ranker with a `kind` round-trips through finite arrays; `fits` rejects other shapes."""
    ranker = fixture.model.ranker
    if ranker.kind is None:
        return True
    arrays = {name: np.array(array) for name, array in ranker.to_arrays().items()}
    loaded = ranker.from_arrays(arrays)
    return (
        all(np.isfinite(array).all() for array in arrays.values())
        and not loaded.fits(_USER_COUNT, _ITEM_COUNT + 1)
        and fixture.has_same_ranking(replace(fixture.model, ranker=loaded))
    )


def _check_fold_in(fixture: _MethodFixture) -> bool:
    """With `serves_new_users`, a history gets a full ranking that no other history affects."""
    if not fixture.method.serves_new_users:
        return True
    query = replace(fixture.query, users=np.full(_USER_COUNT, -1))
    return _is_ranking_complete(fixture.model, query) and _are_rows_independent(
        fixture.model, query
    )


def _check_weights(fixture: _MethodFixture) -> bool:
    """Weights change the rankings if and only if `uses_weights`."""
    method = fixture.method
    other_pairs = _generate_pairs(times=method.uses_times, weights=not method.uses_weights)
    is_same = fixture.has_same_ranking(
        fixture.train_recommender(other_pairs), Query.from_training(other_pairs)
    )
    return is_same != method.uses_weights


def _check_timestamps(fixture: _MethodFixture) -> bool:
    """Timestamps change the rankings if and only if `uses_times`."""
    timestamped = _generate_pairs(times=True, weights=fixture.method.uses_weights)
    assert timestamped.event_columns is not None and timestamped.event_columns.times is not None
    other_pairs = replace(
        timestamped,
        event_columns=replace(
            timestamped.event_columns, times=_NANOSECONDS_PER_YEAR - timestamped.event_columns.times
        ),
    )
    is_same = fixture.has_same_ranking(
        fixture.train_recommender(other_pairs), Query.from_training(other_pairs)
    )
    return is_same != fixture.method.uses_times


_CHECKS: list[Callable[[_MethodFixture], bool]] = [
    _check_declarations,
    _check_ranking,
    _check_scores,
    _check_row_independence,
    _check_determinism,
    _check_checkpoints,
    _check_cancellation,
    _check_serialization,
    _check_fold_in,
    _check_weights,
    _check_timestamps,
]


def check_method(method: type[Method], /, **params: object) -> None:
    """Check that a method meets the requirements of experiments and saved models.

    The method is trained about five times on synthetic data with 300 users and 64 items. Its class
    attributes determine which checks apply. An exception in the method's code propagates.

    Args:
        method: A subclass of `Method`.
        **params: Its parameters. Use few iterations; no check needs an accurate model.

    Raises:
        CofiError: If a parameter is invalid or a check fails. It lists all unmet requirements.
    """
    fixture = _MethodFixture(method, method.Params.from_values(params))
    if failures := [f"\n- {check.__doc__}" for check in _CHECKS if not check(fixture)]:
        raise CofiError(f"{method.__name__} violates these requirements:{''.join(failures)}")
