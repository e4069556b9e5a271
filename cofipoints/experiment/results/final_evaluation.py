"""Evaluates the selected hyperparameters and the external baselines on the test set."""

from itertools import batched

from cofipoints.errors import CofiError, DataError
from cofipoints.evaluation.external_recommendations import evaluate_external
from cofipoints.experiment.config.dataset_config import compute_content_digest
from cofipoints.experiment.config.method_config import EXTERNAL_METHOD, ExternalBaseline
from cofipoints.experiment.config.search_space import SearchSpace
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.trial import TrialResult
from cofipoints.experiment.execution.trial_scheduler import TrialRequest
from cofipoints.experiment.results.merging import get_current_version, merge_results
from cofipoints.experiment.results.run_metadata import create_empty_results
from cofipoints.experiment.results.storage import RUN_FILE, MethodResult, Results
from cofipoints.experiment.results.tuning import complete_choices, load_reusable_choices
from cofipoints.experiment.search.choice import SearchResult
from cofipoints.io.recommendation_reader import read_recommendations
from cofipoints.models.base import list_ignored_columns


def build_test_requests(
    context: ExperimentContext, space: SearchSpace, choice: SearchResult | None
) -> list[TrialRequest]:
    """Return a request for each split and seed. Without `choice`, `space` has one grid point."""
    return [
        TrialRequest(
            space,
            choice.settings[split_seed.split_index] if choice else space.build_grid()[0],
            split_seed,
        )
        for split_seed in context.phases.test.split_seeds
    ]


def evaluate_on_test(context: ExperimentContext) -> Results:
    """Tune and evaluate the selected rows, and merge them with the stored rows that are valid."""
    has_stored_results = (context.directory / RUN_FILE).exists()
    stored = Results.from_directory(context.directory) if has_stored_results else None
    results, phase = create_empty_results(context), context.phases.test
    for baseline in context.external_baselines:  # first, so that an invalid file fails early
        _add_external_baseline(context, results, baseline)
    choices = complete_choices(context, load_reusable_choices(context))
    spaces = [space for space in context.spaces if space.name not in context.failures]
    groups = [build_test_requests(context, space, choices.get(space.name)) for space in spaces]
    all_requests = [request for group in groups for request in group]
    result_groups = batched(
        context.scheduler.resolve_requests(all_requests, phase), len(phase.split_seeds), strict=True
    )
    for space, requests, trial_results in zip(spaces, groups, result_groups, strict=True):
        if any(result.error for result in trial_results):
            context.record_failure(space, trial_results)
            continue
        results.per_user[space.name] = phase.average_per_user(
            [result.per_user_values for result in trial_results]
        )
        results.run.rows[space.name] = _build_method_result(
            context, requests, trial_results, choices.get(space.name)
        )
    _report_ignored_columns(context, spaces)
    return merge_results(context, results, stored)


def _build_method_result(
    context: ExperimentContext,
    requests: list[TrialRequest],
    results: tuple[TrialResult, ...],
    choice: SearchResult | None,
) -> MethodResult:
    space, phase = requests[0].space, context.phases.test
    ignored_columns = list_ignored_columns(space.method, phase.tasks[0].train)
    return MethodResult(
        method=space.method_name,
        label=space.label,
        point=space.sweep_point,
        settings=[request.params for request in requests],
        choice=choice,
        figures={
            name: [result.metric_values[name] for result in results] for name in phase.metrics
        },
        code=get_current_version(space.method_name),
        train_seconds=[round(result.train_seconds, 4) for result in results],
        rank_seconds=[round(result.rank_seconds, 4) for result in results],
        threads=max(result.thread_count for result in results),
        notes=[*results[0].notes, *(f"ignored the {column}" for column in ignored_columns)],
    )


def _report_ignored_columns(context: ExperimentContext, spaces: list[SearchSpace]) -> None:
    train = context.phases.test.tasks[0].train
    for column in ("weights", "times"):
        if entries := dict.fromkeys(
            space.entry for space in spaces if column in list_ignored_columns(space.method, train)
        ):
            context.watcher.note(f"These methods ignored the {column}: {', '.join(entries)}")


def _add_external_baseline(
    context: ExperimentContext, results: Results, baseline: ExternalBaseline
) -> None:
    phase, per_user_metric = context.phases.test, results.run.per_user_metric
    paths, split_values = baseline.list_paths(len(phase.tasks)), []
    for task, path in zip(phase.tasks, paths, strict=True):
        recommendations = read_recommendations(path, context.watcher)
        try:
            split_values.append(
                evaluate_external(
                    task, recommendations, [*phase.metrics, per_user_metric], context.watcher
                )
            )
        except CofiError as error:
            raise DataError(f"{path}: {error}") from None
    run_values = [split_values[split_index] for split_index, _ in phase.split_seeds]
    digests = [compute_content_digest(path) for path in paths]
    results.per_user[baseline.name] = phase.average_per_user(
        [values[per_user_metric] for values in run_values]
    )
    results.run.rows[baseline.name] = MethodResult(
        method=EXTERNAL_METHOD,
        label=baseline.label,
        point={},
        settings=[{"content": digests[split_index]} for split_index, _ in phase.split_seeds],
        choice=None,
        figures={
            name: [float(values[name].mean()) for values in run_values] for name in phase.metrics
        },
        code=get_current_version(EXTERNAL_METHOD),
        notes=["evaluated from externally generated recommendations"],
    )
