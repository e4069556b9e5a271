"""The ask-evaluate-tell loop of a hyperparameter search. It has no access to the test set."""

import math
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import Hyperparameters, SearchSpace
from cofipoints.experiment.execution.phases import Phase
from cofipoints.experiment.execution.trial import TrialResult
from cofipoints.experiment.execution.trial_scheduler import TrialRequest, TrialScheduler
from cofipoints.experiment.search.samplers import create_sampler

type Candidate = tuple[SearchSpace, Hyperparameters]


class EvaluatedParams(NamedTuple):
    """One point of a search space, with its validation result on each split."""

    space: SearchSpace
    params: Hyperparameters
    results: list[TrialResult]

    def compute_score(self, split_index: int | None = None) -> float:
        """Return the score on one split, or the mean over all. A failed trial scores -inf."""
        results = self.results if split_index is None else [self.results[split_index]]
        return fmean(
            -math.inf if result.error else next(iter(result.metric_values.values()))
            for result in results
        )

    def get_split_params(self, split_index: int) -> Hyperparameters:
        """Return `params`, with the best iteration count on a split if early stopping was used."""
        curve, schedule = self.results[split_index].curve, self.space.method.schedule
        if not (curve and schedule):
            return self.params
        return self.params | {schedule: max(curve, key=lambda point: point[1])[0]}


def build_search_requests(candidates: list[Candidate], phase: Phase) -> list[TrialRequest]:
    """Return one request for each candidate and split."""
    return [
        TrialRequest(space, params, split_seed)
        for space, params in candidates
        for split_seed in phase.split_seeds
    ]


def evaluate_candidates(
    candidates: list[Candidate], phase: Phase, scheduler: TrialScheduler
) -> list[EvaluatedParams]:
    """Evaluate each candidate on each split of a validation phase."""
    results = iter(scheduler.resolve_requests(build_search_requests(candidates, phase), phase))
    return [
        EvaluatedParams(space, params, [next(results) for _ in phase.tasks])
        for space, params in candidates
    ]


def run_search(
    spaces: list[SearchSpace], config: Config, phase: Phase, scheduler: TrialScheduler
) -> dict[str, list[EvaluatedParams]]:
    """Return all evaluations by row name. The rows share each round, to keep the workers busy."""
    evaluations: dict[str, list[EvaluatedParams]] = {space.name: [] for space in spaces}
    samplers = {space.name: create_sampler(space, config) for space in spaces}
    batches = [(space, next(samplers[space.name])) for space in spaces]
    while batches:
        candidates = [(space, params) for space, batch in batches for params in batch]
        for evaluation in evaluate_candidates(candidates, phase, scheduler):
            evaluations[evaluation.space.name].append(evaluation)
        completed_batches, batches = batches, []
        for space, batch in completed_batches:
            scores = [
                evaluation.compute_score() for evaluation in evaluations[space.name][-len(batch) :]
            ]
            with suppress(StopIteration):
                batches.append((space, samplers[space.name].send(scores)))
    return evaluations
