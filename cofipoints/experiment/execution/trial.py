"""A trial: one training run on one split, evaluated at each of its checkpoints."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from cofipoints.errors import DivergedError, describe_error
from cofipoints.evaluation.evaluator import evaluate_recommender
from cofipoints.experiment.execution.source_digest import compute_digest
from cofipoints.models.base import ProgressCallback
from cofipoints.models.registry import find_method
from cofipoints.models.training import train_to_checkpoints
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.utils.validation import Settings


@dataclass(frozen=True)
class TrialResult:
    """The result of a trial at one checkpoint.

    Attributes:
        metric_values: The mean over users, by metric name.
        per_user_values: The float32 values of `Trial.per_user_metric`, one for each test user.
        seconds: The elapsed time since the start of the trial.
        error: The error message if the trial failed; `metric_values` is then empty.
        is_permanent: False for an error that a retry may avoid.
        train_seconds: The cumulative training time up to this checkpoint.
        rank_seconds: The time for ranking and metric computation at this checkpoint.
        thread_count: The number of threads available for training.
        notes: The method's messages about its training.
        curve: With early stopping, the (iteration count, score) of each evaluation.
    """

    metric_values: dict[str, float] = field(default_factory=dict)
    per_user_values: np.ndarray | None = None
    seconds: float = 0
    error: str | None = None
    is_permanent: bool = True
    train_seconds: float = 0
    rank_seconds: float = 0
    thread_count: int = 1
    notes: list[str] = field(default_factory=list)
    curve: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Trial:
    """All inputs that determine the metric values of a training run.

    Attributes:
        method: The name in the method registry.
        params: Every hyperparameter except the iteration count (`Method.schedule`).
        checkpoints: Ascending iteration counts, each of which produces one result.
        task_digest: The digest of the evaluation task.
        seed: The training seed.
        metrics: The metric names, with their cutoffs.
        per_user_metric: The metric whose per-user values are kept.
        evaluation_steps: With early stopping, the ascending iteration counts at which `metrics[0]`
            is evaluated. The only result is then that of the best evaluation.
        patience: The number of consecutive evaluations without improvement that stops training.
    """

    method: str
    params: dict[str, object]
    checkpoints: tuple[int, ...]
    task_digest: str
    seed: int
    metrics: tuple[str, ...]
    per_user_metric: str | None = None
    evaluation_steps: tuple[int, ...] = ()
    patience: int = 0

    def build_method_params(self) -> Settings:
        """Return the method's `Params`, with the iteration count of the last checkpoint."""
        method = find_method(self.method)
        return method.Params.from_values(
            self.params | ({method.schedule: self.checkpoints[-1]} if method.schedule else {})
        )

    def compute_cache_key(self, implementation_version: str) -> str:
        """Return the key prefix in the trial store, which is the same for all checkpoints."""
        inputs = {
            "method": self.method,
            "params": self.params,
            "task": self.task_digest,
            "seed": self.seed,
            "metrics": self.metrics,
            "per_user": self.per_user_metric,
            "evaluation_steps": self.evaluation_steps,
            "patience": self.patience,
        }
        return compute_digest(inputs, implementation_version)


def run_trial(
    trial: Trial, task: EvaluationTask, report_progress: ProgressCallback, thread_count: int = 1
) -> list[TrialResult]:
    """Train and evaluate. An exception becomes a failed result, so that a search can continue.

    Args:
        trial: The training run.
        task: The task whose digest is `trial.task_digest`.
        report_progress: Receives the completed fraction, and may raise to cancel the trial.
        thread_count: The maximum number of threads. It does not affect the metric values.

    Returns:
        One result for each of `trial.checkpoints`.
    """
    results: list[TrialResult] = []
    try:
        evaluations = _train_and_evaluate(trial, task, report_progress, thread_count)
        if trial.evaluation_steps:
            return [_apply_early_stopping(trial, evaluations)]
        for result in evaluations:
            results.append(result)
    except Exception as error:
        failure = TrialResult(
            error=describe_error(error), is_permanent=isinstance(error, DivergedError)
        )
        results += [failure] * (len(trial.checkpoints) - len(results))
    return results


def _train_and_evaluate(
    trial: Trial, task: EvaluationTask, report_progress: ProgressCallback, thread_count: int
) -> Iterator[TrialResult]:
    method, per_user_metric = find_method(trial.method), trial.per_user_metric
    metric_names = list(dict.fromkeys(filter(None, [*trial.metrics, per_user_metric])))
    start_time, total_rank_seconds = time.perf_counter(), 0.0
    train_thread_count = 1 if method.varies_with_threads else thread_count
    model = method.create_untrained(
        trial.build_method_params(),
        task.train,
        task.prediction_setting,
        trial.seed,
        train_thread_count,
    )
    for _ in train_to_checkpoints(
        model, trial.evaluation_steps or trial.checkpoints, report_progress
    ):
        recommender = model.build_recommender()
        train_end_time = time.perf_counter()
        values = evaluate_recommender(task, recommender, metric_names, thread_count)
        del recommender  # frees it before the next checkpoint allocates another
        rank_end_time = time.perf_counter()
        yield TrialResult(
            metric_values={name: float(values[name].mean()) for name in trial.metrics},
            per_user_values=values[per_user_metric].astype(np.float32) if per_user_metric else None,
            seconds=rank_end_time - start_time,
            train_seconds=train_end_time - start_time - total_rank_seconds,
            rank_seconds=rank_end_time - train_end_time,
            thread_count=train_thread_count,
            notes=model.get_notes(),
        )
        total_rank_seconds += rank_end_time - train_end_time


def _apply_early_stopping(trial: Trial, evaluations: Iterable[TrialResult]) -> TrialResult:
    """Return the best result. Divergence after the first evaluation only stops the training."""
    results: list[TrialResult] = []
    scores: list[float] = []
    try:
        for result in evaluations:
            results.append(result)
            scores.append(result.metric_values[trial.metrics[0]])
            if len(scores) - 1 - np.argmax(scores) >= trial.patience:
                break
    except DivergedError:
        if not results:
            raise
    curve = list(zip(trial.evaluation_steps, scores, strict=False))
    return replace(results[np.argmax(scores)], curve=curve, seconds=results[-1].seconds)
