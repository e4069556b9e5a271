"""One interruptible training run outside an experiment."""

import threading
from dataclasses import dataclass

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import Method
from cofipoints.models.training import train_method
from cofipoints.progress import Watcher
from cofipoints.ranking.recommender import Recommender
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.utils.parallel import limit_blas_threads, run_interruptibly
from cofipoints.utils.system_limits import count_usable_cores
from cofipoints.utils.validation import Settings


class _Canceled(BaseException):
    """Terminates a training thread whose caller was interrupted."""


@dataclass(frozen=True)
class FitJob:
    """Everything that determines a model, except the data.

    Attributes:
        method: The method's class.
        params: Its resolved parameters.
        prediction_setting: Whether repeats are allowed, and the horizon.
        seed: The training seed.
        thread_count: None means all cores, or one if the result depends on the thread count.
    """

    method: type[Method]
    params: Settings
    prediction_setting: PredictionSetting
    seed: int
    thread_count: int | None

    def fit_model(self, train: Pairs, label: str, watcher: Watcher) -> tuple[Method, Recommender]:
        """Return the trained model and its recommender. Ctrl-C returns immediately."""
        thread_count = self.thread_count or (
            1 if self.method.varies_with_threads else count_usable_cores()
        )
        reported_fraction, is_canceled = 0.0, threading.Event()

        def report_progress(fraction: float) -> None:
            nonlocal reported_fraction
            if is_canceled.is_set():
                raise _Canceled
            watcher.advance(fraction - reported_fraction)
            reported_fraction = fraction

        def run_training() -> tuple[Method, Recommender]:
            # An iterative method starts its own threads.
            with limit_blas_threads(1 if self.method.schedule else thread_count):
                model = train_method(
                    self.method,
                    self.params,
                    train,
                    self.prediction_setting,
                    self.seed,
                    thread_count,
                    report_progress,
                )
                return model, model.build_recommender()

        watcher.begin(label, 1)
        try:
            return run_interruptibly(run_training)
        finally:
            is_canceled.set()
