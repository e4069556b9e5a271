"""Looks up trial results in the cache, and schedules the missing trials within the memory limit."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cofipoints.evaluation.evaluator import estimate_evaluation_memory
from cofipoints.experiment.config.search_space import Hyperparameters, SearchSpace
from cofipoints.experiment.execution.executors import Executor
from cofipoints.experiment.execution.phases import Phase, SplitSeed
from cofipoints.experiment.execution.trial import Trial, TrialResult
from cofipoints.experiment.execution.trial_store import TrialStore
from cofipoints.experiment.execution.versions import get_implementation_version
from cofipoints.models.base import derive_training_seed
from cofipoints.models.registry import find_method
from cofipoints.progress import Watcher
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.utils.system_limits import get_total_memory, require_memory

_DEFAULT_EVALUATION_COUNT = 20  # for early stopping, unless the config lists the checkpoints


class TrialRequest(NamedTuple):
    """A request for the result of one hyperparameter assignment, on one split with one seed."""

    space: SearchSpace
    params: Hyperparameters
    split_seed: SplitSeed


class Job(NamedTuple):
    """A trial to run, with the store key of each checkpoint and the estimated cost."""

    trial: Trial
    keys: list[str]
    seconds: float
    memory_bytes: float


def _build_job(key_prefix: str, trial: Trial, task: EvaluationTask) -> Job:
    method, params = find_method(trial.method), trial.build_method_params()
    memory_bytes = method.memory(params, task.train) + estimate_evaluation_memory(
        task, trial.metrics
    )
    keys = [f"{key_prefix}-{checkpoint}" for checkpoint in trial.checkpoints]
    return Job(trial, keys, method.seconds(params, task.train), memory_bytes)


def _group_jobs(jobs: list[Job], worker_count: int) -> list[list[Job]]:
    """Return groups to run sequentially, each sorted by descending time estimate.

    Any `worker_count` jobs of a group fit in memory together. A multithreaded job that takes longer
    than all other jobs combined forms its own group, so that it gets every core.
    """
    total_seconds = sum(job.seconds for job in jobs)
    exclusive_jobs = [
        job
        for job in jobs
        if worker_count > 1 and job.seconds > total_seconds / 2
        if not find_method(job.trial.method).varies_with_threads
    ]
    groups: list[list[Job]] = [[]]
    for job in sorted(
        (job for job in jobs if job not in exclusive_jobs), key=lambda job: -job.memory_bytes
    ):
        has_idle_worker = len(groups[-1]) < worker_count
        if (
            has_idle_worker
            and sum(member.memory_bytes for member in [*groups[-1], job]) > get_total_memory()
        ):
            groups.append([])
        groups[-1].append(job)
    return [
        sorted(group, key=lambda job: -job.seconds) for group in [*groups, exclusive_jobs] if group
    ]


def _build_trial(request: TrialRequest, phase: Phase) -> Trial:
    space, method, (split_index, seed) = request.space, request.space.method, request.split_seed
    task = phase.tasks[split_index]
    params = method.resolve_params(method.Params.from_values(request.params), task.train)
    iteration_count = method.get_iteration_count(params)
    trial = Trial(
        method=space.method_name,
        params=params.model_dump(exclude={method.schedule or ""}),
        checkpoints=(iteration_count,),
        task_digest=task.digest,
        seed=derive_training_seed(seed, split_index),
        metrics=phase.metrics,
        per_user_metric=phase.per_user_metric,
    )
    if not (phase.allows_early_stopping and space.patience):
        return trial
    uniform_steps = {
        math.ceil(iteration_count * (index + 1) / _DEFAULT_EVALUATION_COUNT)
        for index in range(_DEFAULT_EVALUATION_COUNT)
    }
    steps = space.checkpoints if len(space.checkpoints) > 1 else sorted(uniform_steps)
    return replace(trial, evaluation_steps=tuple(steps), patience=space.patience)


@dataclass
class TrialScheduler:
    """Resolves requests to results, and runs each distinct trial at most once.

    Attributes:
        store: Persists the results between runs.
        executor: Runs the trials.
        watcher: Receives the progress.
        ignores_stores: Whether to ignore stored results (`--fresh`).
        worker_count: The number of trials that share this machine's memory; 0 on a cluster.
        reuse_stores: Read-only stores of other result directories (`--reuse`).
        results: The results that were loaded or computed so far, by store key.
        cache_hit_count: The number of `results` that were loaded from a store.
    """

    store: TrialStore
    executor: Executor
    watcher: Watcher
    ignores_stores: bool = False
    worker_count: int = 1
    reuse_stores: list[TrialStore] = field(default_factory=list)
    results: dict[str, TrialResult] = field(default_factory=dict)
    cache_hit_count: int = 0

    def plan_jobs(self, requests: list[TrialRequest], phase: Phase) -> tuple[list[str], list[Job]]:
        """Return the store key of each request, and the jobs for the keys with no result.

        Requests that differ only in the iteration count become checkpoints of one job.

        Raises:
            CofiError: If a single job exceeds the available memory.
        """
        keys: list[str] = []
        missing_trials: dict[str, tuple[Trial, EvaluationTask, set[int]]] = {}
        versions = {
            name: get_implementation_version(name)
            for name in {request.space.method_name for request in requests}
        }
        for request in requests:
            trial, task = _build_trial(request, phase), phase.tasks[request.split_seed.split_index]
            key_prefix = trial.compute_cache_key(versions[trial.method])
            keys.append(key := f"{key_prefix}-{trial.checkpoints[0]}")
            if key in self.results:
                continue
            if not self.ignores_stores and (result := self._load_result(key)):
                self.results[key] = result
                self.cache_hit_count += 1
            else:
                missing_trials.setdefault(key_prefix, (trial, task, set()))[2].update(
                    trial.checkpoints
                )
        jobs = [
            _build_job(key_prefix, replace(trial, checkpoints=tuple(sorted(checkpoints))), task)
            for key_prefix, (trial, task, checkpoints) in missing_trials.items()
        ]
        if jobs and self.worker_count:
            largest_job = max(jobs, key=lambda job: job.memory_bytes)
            require_memory(largest_job.trial.method, largest_job.memory_bytes)
        return keys, jobs

    def resolve_requests(self, requests: list[TrialRequest], phase: Phase) -> list[TrialResult]:
        """Return the result of each request, after running and storing the missing trials."""
        keys, jobs = self.plan_jobs(requests, phase)
        if jobs:
            self.watcher.begin(
                f"{phase.label} ({len(jobs):,} runs)", sum(job.seconds for job in jobs)
            )
        for group in _group_jobs(jobs, self.worker_count):
            self._run_jobs(group, phase)
        return [self.results[key] for key in keys]

    def _load_result(self, key: str) -> TrialResult | None:
        """Return a stored result. One from `reuse_stores` is also copied to `store`."""
        if result := self.store.get_result(key):
            return result
        for reuse_store in self.reuse_stores:
            if result := reuse_store.get_result(key):
                self.store.put_results({key: result})
                return result
        return None

    def _run_jobs(self, jobs: list[Job], phase: Phase) -> None:
        completed_fractions = [0.0] * len(jobs)

        def report_progress(index: int, fraction: float) -> None:
            self.watcher.advance((fraction - completed_fractions[index]) * jobs[index].seconds)
            completed_fractions[index] = fraction

        trials, tasks = [job.trial for job in jobs], {task.digest: task for task in phase.tasks}
        for index, results in self.executor.run_trials(trials, tasks, report_progress):
            results_by_key = dict(zip(jobs[index].keys, results, strict=True))
            self.store.put_results(results_by_key)
            self.results |= results_by_key
            report_progress(index, 1)
