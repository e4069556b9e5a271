"""The executor protocol, and its implementation on local threads."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from cofipoints.experiment.execution.trial import Trial, TrialResult, run_trial
from cofipoints.models.base import ProgressCallback
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.utils.parallel import iterate_completed, limit_blas_threads

type TrialProgressCallback = Callable[[int, float], None]  # (trial index, completed fraction)


class Executor(Protocol):
    """A backend that runs trials."""

    def run_trials(
        self,
        trials: list[Trial],
        tasks: Mapping[str, EvaluationTask],
        report_progress: TrialProgressCallback,
    ) -> Iterator[tuple[int, list[TrialResult]]]:
        """Start `trials` in order, and yield (index, results) in the order of completion.

        `tasks` maps each `Trial.task_digest` to its task.
        """


def run_trial_reproducibly(
    trial: Trial, task: EvaluationTask, report_progress: ProgressCallback, thread_count: int
) -> list[TrialResult]:
    """Run a trial with one BLAS thread, so that results do not depend on the CPU count."""
    import_module("scipy.linalg")  # loads SciPy's BLAS; the limit applies to loaded libraries only
    with limit_blas_threads(1):
        return run_trial(trial, task, report_progress, thread_count)


@dataclass
class ThreadExecutor:
    """Runs trials on threads that share the data. The kernels release the GIL.

    With fewer trials than workers, each trial gets several threads. Training blocks while the
    caller is storing results, so a kill loses at most `worker_count + 1` trials.
    """

    worker_count: int

    def run_trials(
        self,
        trials: list[Trial],
        tasks: Mapping[str, EvaluationTask],
        report_progress: TrialProgressCallback,
    ) -> Iterator[tuple[int, list[TrialResult]]]:
        canceled, trial_slots = threading.Event(), threading.Semaphore(self.worker_count + 1)

        def run_indexed_trial(index: int) -> list[TrialResult]:
            def report_trial_progress(fraction: float) -> None:
                if canceled.is_set():
                    raise InterruptedError
                report_progress(index, fraction)

            trial_slots.acquire()
            if canceled.is_set():
                raise InterruptedError
            trial, thread_count = trials[index], max(1, self.worker_count // len(trials))
            return run_trial_reproducibly(
                trial, tasks[trial.task_digest], report_trial_progress, thread_count
            )

        try:
            for completed in iterate_completed(
                run_indexed_trial, range(len(trials)), self.worker_count
            ):
                yield completed
                trial_slots.release()
        finally:
            canceled.set()
            trial_slots.release(self.worker_count)
