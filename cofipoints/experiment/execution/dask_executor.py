"""Runs trials on a Dask cluster. Workers receive the data over the network, not from a disk."""

import logging
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import cast

import distributed

from cofipoints.errors import CofiError
from cofipoints.experiment.execution.executors import TrialProgressCallback, run_trial_reproducibly
from cofipoints.experiment.execution.trial import Trial, TrialResult
from cofipoints.experiment.execution.versions import compute_environment_digest
from cofipoints.progress import SILENT, Watcher
from cofipoints.splitting.evaluation_task import EvaluationTask

_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_POLL_INTERVAL_SECONDS = 1
_MAX_UPLOAD_ATTEMPTS = 5


class _TaskDataPlugin(distributed.WorkerPlugin):
    """Holds one evaluation task. Dask sends it once to each worker, including later ones."""

    def __init__(self, task: EvaluationTask) -> None:
        self.task = task


def _describe_environment(method_name: str) -> str:
    return (
        f"cofipoints {version('cofipoints')} (code {compute_environment_digest(method_name)[:8]})"
    )


def _run_on_worker(trial: Trial, plugin_name: str, client_environment: str) -> list[TrialResult]:
    worker = distributed.get_worker()
    if (worker_environment := _describe_environment(trial.method)) != client_environment:
        raise CofiError(
            f"the worker {worker.address} has {worker_environment}, but the client has "
            f"{client_environment}; install the same versions of cofipoints, of {trial.method} "
            "and of their dependencies"
        )

    def check_canceled(_: float) -> None:
        # Dask sets this state when the client disconnects.
        if worker.state.tasks[worker.get_current_task()].state == "cancelled":
            raise InterruptedError

    plugin = cast(_TaskDataPlugin, worker.plugins[plugin_name])
    return run_trial_reproducibly(trial, plugin.task, check_canceled, thread_count=1)


class DaskExecutor:
    """An `Executor` that tolerates worker failures. Create it with `connect_to_cluster`."""

    def __init__(self, client: distributed.Client, address: str, watcher: Watcher) -> None:
        self._client, self._address, self._watcher = client, address, watcher
        self._plugin_names: dict[str, str] = {}  # by task digest

    def run_trials(
        self,
        trials: list[Trial],
        tasks: Mapping[str, EvaluationTask],
        report_progress: TrialProgressCallback,
    ) -> Iterator[tuple[int, list[TrialResult]]]:
        method_names = {trial.method for trial in trials}
        environments = {name: _describe_environment(name) for name in method_names}
        try:
            for task_digest in tasks.keys() - self._plugin_names.keys():
                self._upload_task(tasks[task_digest])
            trial_indices: dict[distributed.Future, int] = {}
            completed_futures: SimpleQueue[distributed.Future] = SimpleQueue()
            for index, trial in enumerate(trials):
                arguments = trial, self._plugin_names[trial.task_digest], environments[trial.method]
                future = self._client.submit(
                    _run_on_worker, *arguments, pure=False, priority=-index
                )
                trial_indices[future] = index
                future.add_done_callback(completed_futures.put)
            while trial_indices:
                future = self._wait_for_future(completed_futures)
                index = trial_indices.pop(future)
                try:
                    yield index, future.result()
                except distributed.KilledWorker:
                    failure = TrialResult(
                        error="every worker that ran this trial crashed", is_permanent=False
                    )
                    yield index, [failure] * len(trials[index].checkpoints)
        except (ImportError, AttributeError) as error:
            raise CofiError(f"a worker cannot import this version of cofipoints: {error}") from None
        except (OSError, CancelledError) as error:
            raise CofiError(
                f"lost the connection to the cluster ({error}); run the same command to resume"
            ) from None

    def close(self) -> None:
        """Delete the task data from the workers, and disconnect."""
        for name in self._plugin_names.values():
            with suppress(Exception):  # a worker or the scheduler may be unreachable
                if self._client.status == "running":
                    self._client.unregister_worker_plugin(name)
        with suppress(Exception):
            self._client.close()

    def _upload_task(self, task: EvaluationTask) -> None:
        name = self._plugin_names[task.digest] = f"cofipoints-{uuid.uuid4().hex}"
        for remaining_attempts in reversed(range(_MAX_UPLOAD_ATTEMPTS)):
            try:
                self._client.register_plugin(_TaskDataPlugin(task), name=name)
                return
            except OSError:  # the call fails if any one worker crashes
                if not remaining_attempts or self._client.status != "running":
                    raise

    def _wait_for_future(
        self, completed_futures: SimpleQueue[distributed.Future]
    ) -> distributed.Future:
        """Return the next completed future. Warn each time that the cluster has no worker."""
        had_workers = True
        while True:
            with suppress(Empty):
                return completed_futures.get(timeout=_WORKER_POLL_INTERVAL_SECONDS)
            has_workers = bool(self._client.nthreads())
            if had_workers and not has_workers:
                message = f"Waiting for a worker to join. Start one: dask worker {self._address}"
                if self._watcher is SILENT:  # otherwise the call would block with no output
                    logging.getLogger(__name__).warning(message)
                self._watcher.note(message)
            had_workers = has_workers


@contextmanager
def connect_to_cluster(address: str, watcher: Watcher) -> Iterator[DaskExecutor]:
    """Yield an executor for the Dask scheduler at `address`, or raise `CofiError`."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        try:
            client = distributed.Client(
                address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise CofiError(f"cannot connect to a Dask scheduler at {address}: {error}") from None
        executor = DaskExecutor(client, address, watcher)
        stack.callback(executor.close)
        thread_counts = client.nthreads().values()
        watcher.note(
            f"The cluster has {len(thread_counts)} workers with {sum(thread_counts)} threads"
        )
        yield executor
