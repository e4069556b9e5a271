"""The requirements on every built-in method, and that `check_method` detects each violation."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from conftest import require_method

import cofipoints
from cofipoints.data.pairs import Pairs
from cofipoints.errors import CofiError
from cofipoints.models.method_checks import check_method
from cofipoints.models.registry import BUILT_IN_METHODS
from cofipoints.ranking.factors import Factors
from cofipoints.ranking.ranker import Ranker, Scores
from cofipoints.utils.validation import Settings

pytestmark = pytest.mark.slow

BASELINES = ("poprank", "recent-popular", "own-frequent")
CLUSTER_PARAMS = {
    "neumf": {"epochs": 30, "learning_rate": 0.003},
    "neupr": {"epochs": 60, "learning_rate": 0.003},
    "ials": {"factors": 4, "reg": 1},
    "gf-cf": {"factors": 4},
    "lightgcn": {"factors": 8},
    "mult-vae": {"hidden": 32, "factors": 8, "epochs": 40, "learning_rate": 0.01},
}


def get_short_training_params(method, divisor):
    """Return the method's default iteration count for 300 users, divided by `divisor`."""
    if method.schedule is None:
        return {}
    pairs = Pairs.from_indices(np.arange(300), np.arange(300) % 64, (300, 64))
    return {
        method.schedule: max(
            3, method.get_iteration_count(method.resolve_params(method.Params(), pairs)) // divisor
        )
    }


def compute_in_cluster_fraction(recommendations):
    return (recommendations["user"] % 4 == recommendations["item"] % 4).mean()


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_built_in_method_passes_check_method(name):
    method = require_method(name)
    check_method(method, **get_short_training_params(method, 80))


@pytest.mark.parametrize("name", [name for name in BUILT_IN_METHODS if name not in BASELINES])
def test_method_recovers_clusters_for_known_and_new_users(name, clustered_interactions):
    method, train = require_method(name), clustered_interactions[0]
    model = cofipoints.fit(
        train, name, **CLUSTER_PARAMS.get(name, get_short_training_params(method, 20))
    )
    assert compute_in_cluster_fraction(model.recommend(k=5)) > 0.95
    history = train[train["user"] < 40].assign(user=train["user"] + 1000)
    if method.serves_new_users:
        assert compute_in_cluster_fraction(model.recommend(history=history, k=5)) > 0.95
    else:
        with pytest.raises(CofiError, match="cannot serve users from a history"):
            model.recommend(history=history)
    if name != "user-knn":
        similar = model.similar_items(6, k=5)["item"]
        assert list(similar % 4) == [2] * 5 and 6 not in set(similar)


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_method_handles_degenerate_data(name):
    method = require_method(name)
    for pairs in (
        [(1, 1)],
        [(1, 1), (1, 2), (1, 3)],
        [(1, 1), (2, 1), (3, 1)],
        [(1, 1), (2, 2)],
        [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (3, 3)],
    ):
        frame = pd.DataFrame(pairs, columns=["user", "item"]).assign(time=pd.Timestamp("2025"))
        recommendations = cofipoints.fit(
            frame, name, **get_short_training_params(method, 80)
        ).recommend(k=5)
        all_pairs = {(user, item) for user, _ in pairs for _, item in pairs}
        assert set(
            zip(recommendations["user"], recommendations["item"], strict=True)
        ) == all_pairs - set(pairs)
        assert np.isfinite(recommendations["score"]).all()


class StepParams(Settings):
    steps: int = 6


class ValidMethod(cofipoints.Method):
    """Adds seeded noise to its scores at each step."""

    Params, schedule, completed_steps = StepParams, "steps", 0

    def advance(self, until, tick):
        self.completed_steps = until
        tick(until)

    def draw_noise(self):
        return np.random.default_rng([self.seed, self.completed_steps]).random(self.train.shape)

    def ranker(self):
        return Scores(self.draw_noise().__getitem__)


class InvalidGrid(ValidMethod):
    grid = {"steps": [0.5]}


class NegativeEstimate(ValidMethod):
    memory = classmethod(lambda *_: -1)


class Unseeded(ValidMethod):
    def draw_noise(self):
        return np.random.default_rng().random(self.train.shape)


class ThreadDependent(ValidMethod):
    def draw_noise(self):
        return super().draw_noise() * self.threads


class CheckpointDependent(ValidMethod):
    def advance(self, until, tick):
        super().advance(self.completed_steps + until, tick)


class MutableRanker(ValidMethod):
    def ranker(self):
        return Scores(lambda users: self.draw_noise()[users])


class NoProgressCallback(ValidMethod):
    def advance(self, until, tick):
        self.completed_steps = until


class BatchDependent(ValidMethod):
    def ranker(self):
        noise = self.draw_noise()
        return Scores(lambda users: noise[users] / noise[users].sum(axis=0))


class IgnoresItemFilter(ValidMethod):
    class Ranker(Scores):
        def rank_top_k(self, query, k):
            return super().rank_top_k(replace(query, allowed=None), k)

    def ranker(self):
        return self.Ranker(self.draw_noise().__getitem__)


class InconsistentScores(IgnoresItemFilter):
    class Ranker(Scores):
        def rank_top_k(self, query, k):
            return Scores(lambda users: -self.function(users)).rank_top_k(query, k)


class NoShapeValidation(ValidMethod):
    @dataclass(eq=False)
    class TableRanker(Ranker, kind="unvalidated table"):
        table: np.ndarray

        def scores(self, query):
            return self.table[query.users]

    def ranker(self):
        return self.TableRanker(self.draw_noise())


class BatchDependentFoldIn(ValidMethod):
    serves_new_users = True

    @classmethod
    def fold_in(cls, params, trained, history):
        users, items = history.shape
        empty = np.zeros((users, 0)), np.zeros((items, 0))
        return Factors(*empty, np.zeros(users), history.item_degrees)


class IgnoresDeclaredWeights(ValidMethod):
    uses_weights = True


class UsesUndeclaredTimes(ValidMethod):
    def draw_noise(self):
        return super().draw_noise() + (
            0 if self.train.times is None else self.train.times[0] / 1e16
        )


def test_check_method_accepts_valid_method():
    assert check_method(ValidMethod, steps=9) is None


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (InvalidGrid, "grid.steps"),
        (NegativeEstimate, "no estimate is negative"),
        (Unseeded, "The seed determines"),
        (ThreadDependent, "varies_with_threads"),
        (CheckpointDependent, "A checkpoint"),
        (MutableRanker, "later training"),
        (NoProgressCallback, "calls `tick`"),
        (BatchDependent, "the other users"),
        (IgnoresItemFilter, "each allowed item"),
        (InconsistentScores, "has_scores"),
        (NoShapeValidation, "`fits`"),
        (BatchDependentFoldIn, "no other history"),
        (IgnoresDeclaredWeights, "uses_weights"),
        (UsesUndeclaredTimes, "uses_times"),
    ],
)
def test_check_method_names_violated_requirement(method, message):
    with pytest.raises(CofiError, match=message):
        check_method(method)
