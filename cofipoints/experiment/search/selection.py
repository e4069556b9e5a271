"""Selects the best of the evaluated hyperparameters."""

import math
from statistics import fmean

from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import SearchSpace
from cofipoints.experiment.execution.phases import Phase
from cofipoints.experiment.execution.source_digest import compute_digest, compute_source_digest
from cofipoints.experiment.execution.versions import get_implementation_version
from cofipoints.experiment.search.choice import SearchResult
from cofipoints.experiment.search.search_loop import EvaluatedParams


def compute_search_key(space: SearchSpace, config: Config, phase: Phase) -> str:
    """Return a digest of the validation tasks, search space, search config and custom source.

    The key is stored in the bundled `chosen/*.json` files, so a change to it invalidates them.
    """
    search_config = config.search.model_dump(exclude=None if space.patience else {"patience"})
    return compute_digest(
        [task.digest for task in phase.tasks],
        space.method_name,
        space.serialize_domains(),
        (search_config, phase.metrics, config.seed[0]),
        compute_source_digest(space.method.__module__),
    )


def select_best_params(
    space: SearchSpace, evaluations: list[EvaluatedParams], config: Config, phase: Phase
) -> SearchResult | None:
    """Return the best evaluation, the first in a tie; None if all of them failed."""
    split_indices, schedule = range(len(phase.tasks)), space.method.schedule
    if config.search.per_copy:
        best = [
            max(evaluations, key=lambda evaluation: evaluation.compute_score(index))
            for index in split_indices
        ]
    else:
        best = [max(evaluations, key=EvaluatedParams.compute_score)] * len(split_indices)
    score = fmean(best[index].compute_score(index) for index in split_indices)
    if score == -math.inf:
        return None
    split_params = [best[index].get_split_params(index) for index in split_indices]
    boundary_keys = [key for params in split_params for key in space.find_boundary_keys(params)]
    curve = best[0].results[0].curve or _build_learning_curve(best[0], evaluations)
    if space.patience and schedule and curve[-1][0] == split_params[0][schedule]:
        boundary_keys.append(schedule)  # the score was still improving at the last evaluation
    return SearchResult(
        key=compute_search_key(space, config, phase),
        code=get_implementation_version(space.method_name),
        settings=split_params,
        metric=config.selection_metric,
        score=score,
        curve=curve,
        edges=list(dict.fromkeys(boundary_keys)),
        trials=len(evaluations) * len(split_indices),
        failed=sum(
            result.error is not None for evaluation in evaluations for result in evaluation.results
        ),
        method=space.method_name,
    )


def _build_learning_curve(
    best: EvaluatedParams, evaluations: list[EvaluatedParams]
) -> list[tuple[int, float]]:
    """Return the mean score of `best.params` at each checkpoint that did not fail."""
    schedule = best.space.method.schedule
    if schedule not in best.space.searched_keys:
        return []
    curve = []
    for checkpoint in best.space.checkpoints:
        params = best.params | {schedule: checkpoint}
        score = next(other for other in evaluations if other.params == params).compute_score()
        if score > -math.inf:
            curve.append((checkpoint, score))
    return curve
