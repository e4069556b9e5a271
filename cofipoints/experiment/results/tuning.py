"""Loads the stored search results of an experiment, searches for the missing ones, and saves them.

A "choice" is the `SearchResult` of one row, after the key `choices` of chosen.json.
"""

from pathlib import Path

import pandas as pd

from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.versions import get_implementation_version
from cofipoints.experiment.results.storage import (
    CHOSEN_FILE,
    TRIAL_COLUMNS,
    TRIALS_FILE,
    SearchResultsFile,
    format_params,
    is_stored_file,
    load_search_results,
    load_trials,
    serialize_json,
)
from cofipoints.experiment.search.choice import SearchResult
from cofipoints.experiment.search.search_loop import EvaluatedParams, run_search
from cofipoints.experiment.search.selection import compute_search_key, select_best_params
from cofipoints.utils.file_manifest import OutputDirectory


def _filter_valid_choices(
    context: ExperimentContext, choices: dict[str, SearchResult]
) -> dict[str, SearchResult]:
    """Return the `choices` whose key matches the data and search space, in the config's order."""
    config, phase = context.experiment.config, context.phases.validation
    return {
        space.name: choice
        for space in context.experiment.spaces
        if (choice := choices.get(space.name))
        and choice.key == compute_search_key(space, config, phase)
    }


def _load_valid_choices(context: ExperimentContext, path: Path) -> dict[str, SearchResult]:
    return _filter_valid_choices(context, load_search_results(path))


def load_reusable_choices(context: ExperimentContext) -> dict[str, SearchResult]:
    """Return each row's stored choice if it has the current version, or else its bundled choice."""
    bundled = _load_valid_choices(context, context.experiment.bundled_choices_path)
    stored = (
        {}
        if context.scheduler.ignores_stores
        else _load_valid_choices(context, context.directory / CHOSEN_FILE)
    )
    choices = {}
    for space in context.spaces:
        if (choice := stored.get(space.name)) and choice.code == get_implementation_version(
            space.method_name
        ):
            choices[space.name] = choice
        elif space.name in bundled:
            choices[space.name] = bundled[space.name]
    return choices


def find_bundled_choices(experiment: Experiment, choices: dict[str, SearchResult]) -> list[str]:
    """Return the names of those `choices` that equal the ones in the config's `chosen/` file."""
    bundled_choices = load_search_results(experiment.bundled_choices_path)
    return [name for name, choice in choices.items() if bundled_choices.get(name) == choice]


def complete_choices(
    context: ExperimentContext, recorded: dict[str, SearchResult]
) -> dict[str, SearchResult]:
    """Search the tunable rows that are not in `recorded`. Save and return all choices."""
    config, phase = context.experiment.config, context.phases.validation
    if recorded:
        context.watcher.note(f"Using stored search results for {len(recorded)} of the methods")
    if bundled_names := find_bundled_choices(context.experiment, recorded):
        context.watcher.note(
            f"Not searched by this run: the hyperparameters of {', '.join(bundled_names)} are "
            f"those bundled with the config, in {context.experiment.bundled_choices_path}"
        )
    if incomplete_names := [name for name, choice in recorded.items() if choice.failed]:
        context.watcher.note(
            f"Some trials failed in the search for {', '.join(incomplete_names)}; "
            "`cofi tune` retries those that did not diverge"
        )
    spaces = [
        space for space in context.spaces if space.needs_validation and space.name not in recorded
    ]
    evaluations, choices = run_search(spaces, config, phase, context.scheduler), dict(recorded)
    for space in spaces:
        if choice := select_best_params(space, evaluations[space.name], config, phase):
            choices[space.name] = choice
        else:
            context.record_failure(
                space,
                (result for evaluation in evaluations[space.name] for result in evaluation.results),
            )
    all_evaluations = [evaluation for group in evaluations.values() for evaluation in group]
    if spaces:
        context.watcher.note(
            _format_trial_counts(all_evaluations, context.scheduler.cache_hit_count)
        )
    _save_choices(context, choices, _tabulate_trials(all_evaluations, config.selection_metric))
    return choices


def _format_trial_counts(evaluations: list[EvaluatedParams], cache_hit_count: int) -> str:
    results = [result for evaluation in evaluations for result in evaluation.results]
    errors = [result.error for result in results if result.error]
    counts = (
        f"Trials: {len(results):,} planned, {len(results) - len(errors):,} done "
        f"({cache_hit_count:,} from the store), {len(errors):,} failed"
    )
    return f"{counts}; first error: {errors[0]}" if errors else counts


def _tabulate_trials(evaluations: list[EvaluatedParams], metric: str) -> pd.DataFrame:
    rows = [
        (
            evaluation.space.name,
            format_params(evaluation.get_split_params(split_index)),
            str(split_index + 1),
            metric,
            "" if result.error else f"{result.metric_values[metric]:.6f}",
            f"{result.seconds:.2f}",
            f"failed: {result.error.splitlines()[0]}" if result.error else "",
        )
        for evaluation in evaluations
        for split_index, result in enumerate(evaluation.results)
    ]
    return pd.DataFrame(rows, columns=TRIAL_COLUMNS)


def _save_choices(
    context: ExperimentContext, choices: dict[str, SearchResult], trials: pd.DataFrame
) -> None:
    """Write chosen.json and trials.csv, keeping the valid entries of rows not in `trials`."""
    stored_choices = _load_valid_choices(context, context.directory / CHOSEN_FILE)
    searched_names = set(trials["method"])
    retained = {name: stored_choices[name] for name in stored_choices if name not in searched_names}
    stored_trials = load_trials(context.directory)
    trials = pd.concat([stored_trials[stored_trials["method"].isin(retained)], trials])
    if _normalize_trials(trials) == _normalize_trials(stored_trials):
        trials = stored_trials  # keeps the file byte-identical
    record = SearchResultsFile(
        data=context.experiment.data.to_values(context.directory),
        repeats=context.experiment.config.repeats,
        horizon=context.experiment.config.split.prediction_horizon,
        choices=_filter_valid_choices(context, retained | choices),
    )
    trials_csv = trials.to_csv(index=False, lineterminator="\n") if len(trials) else None
    # chosen.json is renamed last: until then, a rerun repeats the search from the trial store.
    directory = OutputDirectory(context.directory, context.writer, is_stored_file)
    directory.write_files({TRIALS_FILE: trials_csv, CHOSEN_FILE: serialize_json(record)})


def _normalize_trials(trials: pd.DataFrame) -> list[list[str]]:
    """Return the rows sorted and without timings, for comparison."""
    return sorted(trials.drop(columns="seconds").to_numpy().tolist())
