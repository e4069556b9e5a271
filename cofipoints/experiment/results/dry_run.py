"""Counts the trials that a run would execute, and estimates their time."""

import pandas as pd

from cofipoints.experiment.config.search_space import SearchSpace
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.results.final_evaluation import build_test_requests
from cofipoints.experiment.results.storage import format_params
from cofipoints.experiment.results.tuning import load_reusable_choices
from cofipoints.experiment.search.samplers import compute_batch_sizes, create_sampler
from cofipoints.experiment.search.search_loop import build_search_requests, evaluate_candidates


def _estimate_search_seconds(context: ExperimentContext, space: SearchSpace) -> list[float]:
    """Return the estimated seconds of each uncached job of a search.

    The search is replayed from the store. Each later round is assumed to cost as much as the first
    round that has an uncached job.
    """
    config, phase = context.experiment.config, context.phases.validation
    sampler = create_sampler(space, config)
    batch, remaining_rounds = next(sampler), len(compute_batch_sizes(space, config)) or 1
    while True:
        candidates = [(space, params) for params in batch]
        _, jobs = context.scheduler.plan_jobs(build_search_requests(candidates, phase), phase)
        if jobs or remaining_rounds == 1:
            return [job.seconds for job in jobs] * remaining_rounds
        evaluations = evaluate_candidates(candidates, phase, context.scheduler)
        batch = sampler.send([evaluation.compute_score() for evaluation in evaluations])
        remaining_rounds -= 1


def plan_trials(context: ExperimentContext, includes_test: bool) -> pd.DataFrame:
    """Return each row's hyperparameters, uncached run count and estimated single-core seconds."""
    test_phase, rows = context.phases.test, []
    choices = load_reusable_choices(context) if includes_test else {}
    for space in context.spaces:
        job_seconds, choice = [], choices.get(space.name)
        if space.needs_validation and not choice:
            job_seconds = _estimate_search_seconds(context, space)
            if includes_test:  # assumes that the search selects the slowest candidate
                job_seconds += sorted(job_seconds)[-1:] * len(test_phase.split_seeds)
        elif includes_test:
            requests = build_test_requests(context, space, choice)
            job_seconds = [
                job.seconds for job in context.scheduler.plan_jobs(requests, test_phase)[1]
            ]
        params = choice.settings[0] if choice else space.serialize_domains()
        rows.append((space.name, format_params(params), len(job_seconds), sum(job_seconds)))
    return pd.DataFrame(rows, columns=["method", "settings", "runs", "seconds"])
