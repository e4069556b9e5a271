"""Compares methods with fixed hyperparameters on the validation set."""

from cofipoints.data.events import Events
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.execution.phases import Phase, build_evaluation_task
from cofipoints.experiment.execution.trial_scheduler import TrialScheduler
from cofipoints.experiment.search.search_loop import Candidate, evaluate_candidates
from cofipoints.splitting.splitter import Splitter


def compute_validation_scores(
    candidates: list[Candidate],
    config: Config,
    data: Events,
    is_training_set: bool,
    scheduler: TrialScheduler,
) -> dict[str, float]:
    """Return the validation scores by row name. If `data` is the run's, its test set is unused.

    Args:
        candidates: One candidate for each row.
        config: Defines the split and the metric.
        data: The interactions to split.
        is_training_set: Whether the run had a predefined split, so that `data` has no test set.
        scheduler: Runs the trials that are not cached.
    """
    splitter = Splitter(config.split, config.repeats)
    if is_training_set:
        holdouts = [splitter.split_validation(data)]
    else:
        holdouts = [split.valid for split in splitter.generate_splits(data) if split.valid]
    tasks = [build_evaluation_task(holdout, config) for holdout in holdouts]
    phase = Phase("Comparing on validation", tasks, config.seed[:1], (config.selection_metric,))
    return {
        evaluation.space.name: evaluation.compute_score()
        for evaluation in evaluate_candidates(candidates, phase, scheduler)
    }
