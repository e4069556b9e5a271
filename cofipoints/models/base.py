"""The `Method` base class, and the block-wise training loop of stochastic methods."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from cofipoints.data.pairs import Pairs
from cofipoints.errors import CofiError, ConfigError
from cofipoints.kernels.float_math import flush_denormals
from cofipoints.ranking.popularity import compute_popularity
from cofipoints.ranking.ranker import Ranker
from cofipoints.ranking.recommender import Recommender
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.utils.validation import Settings

ProgressCallback = Callable[[float], None]  # receives the progress; may raise to cancel

FactorCount = Annotated[int, Field(ge=1, le=1024)]
SetSize = Annotated[int, Field(ge=1, le=32)]
LearningRate = Annotated[float, Field(gt=0, le=10)]
Regularization = Annotated[float, Field(ge=0, le=1e9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
IterationCount = Annotated[int, Field(ge=1, le=10**9)]

_SECONDS_PER_CHUNK = 0.1


@cache
def derive_training_seed(seed: int, split_index: int = 0) -> int:
    """Return the seed of a method. `fit` uses that of an experiment's first split."""
    return int(np.random.SeedSequence([seed, split_index]).generate_state(1)[0])


class Method[P: Settings](ABC):
    """The training state of one model. Subclass it to add a method: only `ranker` is required.

    The class attributes declare the method's capabilities, so that they can be checked before
    training.

    Attributes:
        params: The hyperparameters, an instance of `Params`.
        train: The training pairs. Its `matrix` is a private copy, which the model may modify.
        seed: The seed of all random number generators.
        threads: The maximum number of threads.
        prediction_setting: Whether repeats are recommended, and the prediction horizon.
    """

    label: ClassVar[str] = ""  # the display name in reports
    Params: ClassVar[type[Settings]] = Settings
    grid: ClassVar[Mapping[str, Sequence[object]]] = {}  # the default search space
    schedule: ClassVar[str | None] = None  # the name of the iteration-count parameter
    serves_new_users: ClassVar[bool] = False  # whether it supports `fold_in`
    uses_weights: ClassVar[bool] = False
    uses_times: ClassVar[bool] = False
    has_scores: ClassVar[bool] = True  # False if it ranks items without scoring them
    has_holdout_score: ClassVar[bool] = False  # whether it implements `get_holdout_ndcg`
    varies_with_threads: ClassVar[bool] = False  # if True, it uses one thread by default
    implementation_version: ClassVar[int] = 1  # increment it when the method's scores change

    prediction_setting = PredictionSetting()

    def __init__(self, params: P, train: Pairs, seed: int, threads: int = 1) -> None:
        self.params = self.resolve_params(params, train)
        self.train, self.seed, self.threads = train.copy_without_matrix_cache(), seed, threads

    @classmethod
    def create_untrained(
        cls,
        params: P,
        train: Pairs,
        prediction_setting: PredictionSetting,
        seed: int,
        threads: int = 1,
    ) -> Self:
        """Return an untrained model for `prediction_setting`."""
        model = cls(params, train.copy_without_matrix_cache(), seed, threads)
        model.prediction_setting = prediction_setting
        return model

    def advance(self, until: int, tick: ProgressCallback) -> None:
        """Continue training until the parameter named by `schedule` has the value `until`.

        A method without a `schedule` gets one call, with `until=1`. Call `tick` about every 0.1 s
        with the value reached: it updates the progress bar, and raises after Ctrl-C.
        """

    @abstractmethod
    def ranker(self) -> Ranker:
        """Return a ranker for the current training state."""

    def get_notes(self) -> list[str]:
        """Return messages about the finished training, such as the selected hyperparameters."""
        return []

    def get_holdout_ndcg(self) -> dict[str, float]:
        """If `has_holdout_score`, return the hold-out NDCG@10 by model name, this model first."""
        return {}

    def build_recommender(self) -> Recommender:
        """Validate the current ranker, and add the fold-in and cold-start fallbacks."""
        ranker = self.ranker()
        if not (isinstance(ranker, Ranker) and ranker.fits(*self.train.shape)):
            user_count, item_count = self.train.shape
            raise CofiError(
                f"ranker() must return a Ranker for {user_count:,} users and {item_count:,} items"
            )
        fold_in = partial(self.fold_in, self.params, ranker)
        return Recommender(ranker, fold_in, self._compute_cold_start_scores(ranker))

    def _compute_cold_start_scores(self, ranker: Ranker) -> np.ndarray:
        return compute_popularity(self.train)

    @classmethod
    def resolve_params(cls, params: P, train: Pairs) -> P:
        """Return `params` with the data-dependent defaults filled in."""
        return params

    @classmethod
    def get_iteration_count(cls, params: P) -> int:
        """Return the final `until` of `advance`, for resolved `params`."""
        return getattr(params, cls.schedule) if cls.schedule else 1

    @classmethod
    def fold_in(cls, params: P, trained: Ranker, history: Pairs) -> Ranker:
        """Return a ranker whose user indices are the rows of `history`, with fixed item parameters.

        The default returns `trained`, which is correct if it scores by `query.history` alone.
        """
        if not cls.serves_new_users:
            raise ConfigError(
                f"{cls.label or cls.__name__} cannot serve users from a history; "
                "add them to the data and fit again, or fit a factor method"
            )
        return trained

    @classmethod
    def versions(cls) -> dict[str, str]:
        """Return the versions of any additional libraries that affect the result, by name."""
        return {}

    @classmethod
    def seconds(cls, params: P, train: Pairs) -> float:
        """Estimate the single-core training time, to schedule trials and to plan a search."""
        return 1e-7 * len(train)

    @classmethod
    def memory(cls, params: P, train: Pairs) -> float:
        """Estimate the peak bytes of training and ranking, without the data and the results."""
        return 0


class StochasticMethod[P: Settings](Method[P]):
    """A method that trains in numbered blocks of stochastic steps, independent of chunking."""

    varies_with_threads = True
    completed_block_count = 0
    _chunk_size = 1

    @abstractmethod
    def get_blocks_per_iteration(self) -> float:
        """Return the number of blocks in one unit of the `schedule` parameter."""

    @abstractmethod
    def run_blocks(self, first: int, last: int, thread: int) -> None:
        """Run the blocks `first` to `last` - 1, with the buffers of the thread index `thread`."""

    def advance(self, until: int, tick: ProgressCallback) -> None:
        target_block_count = math.ceil(until * self.get_blocks_per_iteration())
        with ThreadPoolExecutor(self.threads) as pool:
            map_chunks: Any = pool.map if self.threads > 1 else map
            while self.completed_block_count < target_block_count:
                start_time, last = (
                    time.perf_counter(),
                    min(self.completed_block_count + self._chunk_size, target_block_count),
                )
                boundaries = (
                    np.linspace(self.completed_block_count, last, self.threads + 1)
                    .round()
                    .astype(int)
                )
                list(
                    map_chunks(self._run_chunk, pairwise(boundaries.tolist()), range(self.threads))
                )
                blocks_per_second = (last - self.completed_block_count) / (
                    time.perf_counter() - start_time
                )
                self._chunk_size = max(self.threads, int(blocks_per_second * _SECONDS_PER_CHUNK))
                self.completed_block_count = last
                tick(min(until, last / self.get_blocks_per_iteration()))

    def _run_chunk(self, blocks: tuple[int, int], thread: int) -> None:
        with flush_denormals():
            self.run_blocks(*blocks, thread)


def list_ignored_columns(method: type[Method], pairs: Pairs) -> list[str]:
    """Return those of "times" and "weights" that `pairs` has and `method` does not use."""
    events, ignored_columns = pairs.event_columns, []
    if events is not None and events.times is not None and not method.uses_times:
        ignored_columns.append("times")
    if events is not None and events.weights is not None and not method.uses_weights:
        ignored_columns.append("weights")
    return ignored_columns
