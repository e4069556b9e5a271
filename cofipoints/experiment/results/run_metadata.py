"""Builds the dataset and protocol metadata of run.json, including the experimental setup text."""

from cofipoints.datasets.registry import DEMO
from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.source_digest import compute_digest
from cofipoints.experiment.execution.versions import get_library_versions
from cofipoints.experiment.results.storage import ACTIVITY_KEY, Results, RunRecord, SplitSizes
from cofipoints.splitting.config import SplitConfig


def create_empty_results(context: ExperimentContext) -> Results:
    """Return results with the metadata of the run and no rows."""
    experiment, test = context.experiment, context.phases.test
    dataset, config = experiment.data, experiment.config
    method_libraries = {
        name: version
        for space in context.spaces
        for name, version in space.method.versions().items()
    }
    run = RunRecord(
        dataset=dataset.name,
        label=dataset.label,
        synthetic=dataset.is_built_in and dataset.name == DEMO,
        paper_protocol=_is_paper_protocol(experiment),
        protocol=_compute_protocol_digest(context),
        fingerprints=context.phases.split_digests,
        cold=test.tasks[0].describe_cold_start(),
        metrics=list(test.metrics),
        per_user_metric=str(test.per_user_metric),
        config=experiment.to_values(context.directory),
        versions=get_library_versions() | method_libraries,
        rows={},
        sizes=_compute_split_sizes(context),
        description=[*_describe_protocol(context), *_describe_search(experiment)],
        spread=_get_repetition_unit(len(test.tasks), len(test.seeds)),
        published_split=dataset.is_published_split
        and not config.repeats
        and experiment.splitter.refit,
        place=experiment.dataset_index or 0,
    )
    degrees = [test.tasks[split_index].history.user_degrees for split_index, _ in test.split_seeds]
    return Results(run, {ACTIVITY_KEY: test.average_per_user(degrees)})


def _is_paper_protocol(experiment: Experiment) -> bool:
    dataset, config = experiment.data, experiment.config
    paper_split = SplitConfig(copies=config.split.copies, seed=config.split.seed, refit=False)
    return (
        dataset.is_built_in
        and dataset.name != DEMO
        and not dataset.has_predefined_split
        and not config.repeats
        and config.cold_users == "popular"
        and vars(config.split) | {"refit": experiment.splitter.refit} == vars(paper_split)
    )


def _compute_protocol_digest(context: ExperimentContext) -> str:
    """Return a digest that is equal for comparable rows.

    Options at their default are omitted, which keeps the digests of stored results valid.
    """
    config = context.experiment.config
    options = {"repeats": config.repeats, "skips cold": config.cold_users == "skip"}
    return compute_digest(
        context.phases.split_digests,
        context.experiment.splitter.refit,
        context.phases.test.metrics,
        list(config.study),
        *(name for name, is_enabled in options.items() if is_enabled),
    )


def _compute_split_sizes(context: ExperimentContext) -> SplitSizes:
    task, validation_tasks = context.phases.test.tasks[0], context.phases.validation.tasks
    return SplitSizes(
        users=task.train.user_count,
        items=task.train.item_count,
        train=len(task.train),
        valid=int(validation_tasks[0].relevant_counts.sum()) if validation_tasks else 0,
        test=int(task.relevant_counts.sum()),
        scored_users=len(task.users),
    )


def _get_repetition_unit(split_count: int, seed_count: int) -> str:
    if seed_count == 1:
        return "copies"
    return "seeds" if split_count == 1 else "copies and seeds"


def _describe_protocol(context: ExperimentContext) -> list[str]:
    """Return the sentences on filtering, splitting and evaluation."""
    experiment, phases = context.experiment, context.phases
    config, split_config, sentences = experiment.config, experiment.config.split, []
    if experiment.data.is_published_split:
        sentences.append("The published train/test split is used.")
    if minimums := [
        f"each {entity} has interactions with at least {count} {counterparts}"
        for entity, count, counterparts in (
            ("user", split_config.min_user_pairs, "items"),
            ("item", split_config.min_item_pairs, "users"),
        )
        if count > 1
    ]:
        sentences.append(f"The data is filtered so that {' and '.join(minimums)}.")
    sentences.append(f"The test set is {phases.test_description}.")
    if phases.validation_description:
        sentences += [
            f"The validation set is {phases.validation_description}; "
            "it is disjoint from the test set.",
            "The final models are refitted on the training and validation sets."
            if experiment.splitter.refit
            else "The final models are trained without the validation set.",
        ]
    if len(phases.test.tasks) > 1:
        sentences.append(f"The experiment is repeated on {len(phases.test.tasks)} splits.")
    if len(config.seed) > 1:
        sentences.append(f"Each method is trained with {len(config.seed)} random seeds.")
    sentences.append(
        "Evaluation uses full ranking without negative sampling: the candidates are all items in "
        f"the training set, {'including' if config.repeats else 'excluding'} those in the user's "
        "history."
    )
    if config.cold_users == "skip":
        sentences.append("Cold-start users, who have no history, are excluded from the evaluation.")
    return sentences


def _describe_search(experiment: Experiment) -> list[str]:
    """Return the sentences on hyperparameter selection and early stopping."""
    if not experiment.splitter.needs_validation:
        return ["No hyperparameter search is performed."]
    search = experiment.config.search
    strategy = {
        "grid": "grid search",
        "random": f"random search with up to {search.trials} samples per method",
        "tpe": f"TPE search with up to {search.trials} samples per method",
    }[search.kind]
    scope = ", separately for each split" if search.per_copy else ", averaged over the splits"
    sentences = [
        f"Tuned hyperparameters are selected by {strategy} to maximize "
        f"{experiment.config.selection_metric} on the validation set"
        f"{scope if experiment.split_count > 1 else ''}."
    ]
    if any(space.patience for space in experiment.spaces):
        sentences.append(
            f"Iterative methods use early stopping with a patience of {search.patience} validation "
            f"{'evaluation' if search.patience == 1 else 'evaluations'}, and the iteration count "
            "with the best validation score is selected."
        )
    return sentences
