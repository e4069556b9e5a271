"""`run`, `tune` and their dry run: from a config to its result directories."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from cofipoints.api.reports import write_report
from cofipoints.experiment.config.loading import REPORT_DIRECTORY
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.experiment_runner import ExperimentRunner
from cofipoints.experiment.results.dry_run import plan_trials
from cofipoints.experiment.results.final_evaluation import evaluate_on_test
from cofipoints.experiment.results.merging import save_results
from cofipoints.experiment.results.storage import (
    CHOSEN_FILE,
    STORED_FILES,
    TRIALS_FILE,
    is_stored_file,
    load_trials,
)
from cofipoints.experiment.results.tuning import complete_choices
from cofipoints.report.derived_files import build_derived_files
from cofipoints.report.report_writer import find_reports, regenerate_report
from cofipoints.utils.file_manifest import OutputDirectory
from cofipoints.utils.file_writer import StrPath

_TABLE_FILES = ("summary.csv", "copies.csv", "table.md", "table.tex", "resolved.yaml")
_STUDY_FILES = ("study.csv", "study.png", "study.pdf")


def run(config: StrPath, **options: Any) -> pd.DataFrame:
    """Tune where needed, train, evaluate on the test split, and write the result directory.

    With a list of data sets, each gets a subdirectory of `out`, beside one combined report.
    Existing reports in or above a result directory that include it are regenerated.

    Args:
        config: The path of a YAML file, or the name of a bundled config.
        **options: The options of `cofi run`: `out`, `methods`, `jobs`, `data_dir`, `cluster`,
            `fresh` and `reuse`; and `watcher`, which receives messages and progress.

    Returns:
        The summary, with the columns dataset, method, metric, mean and std.

    Raises:
        MethodsFailedError: If a method had no successful trial. The others' results are written.
        CofiError: If the config, an option or the data is invalid, or an output file cannot be
            replaced. It is raised before any training on that data.
    """
    runner = ExperimentRunner(config, options)
    _validate_files(runner)
    summaries = runner.map_datasets(_evaluate_and_save)
    _write_reports(runner, summaries)
    runner.raise_failures()
    return pd.concat(summaries.values(), ignore_index=True)


def tune(config: StrPath, **options: Any) -> pd.DataFrame:
    """Search hyperparameters on the validation split, and write chosen.json and trials.csv.

    The arguments and errors are those of `run`.

    Returns:
        The trials, as in trials.csv. With a list of data sets, the first column is dataset.
    """
    runner = ExperimentRunner(config, options)
    for directory in runner.experiments:
        OutputDirectory(directory, runner.writer, is_stored_file).check_files(
            (CHOSEN_FILE, TRIALS_FILE)
        )
    search_results = runner.map_datasets(lambda context: complete_choices(context, recorded={}))
    runner.raise_failures()
    if not any(search_results.values()):
        runner.options.watcher.note("Nothing was searched: give a parameter a list of values")
    trials = runner.concatenate_tables({path: load_trials(path) for path in runner.experiments})
    return trials.assign(**trials[["copy", "validation", "seconds"]].apply(pd.to_numeric))


def dry_run(config: StrPath, includes_test: bool, **options: Any) -> pd.DataFrame:
    """Return the trials that `run`, or without `includes_test` `tune`, would execute."""
    runner = ExperimentRunner(config, options)
    return runner.concatenate_tables(
        runner.map_datasets(lambda context: plan_trials(context, includes_test), is_dry_run=True)
    )


def _validate_files(runner: ExperimentRunner) -> None:
    """Reject missing external recommendations and irreplaceable outputs before any training."""
    dataset_counts = Counter[Path]()
    for directory, experiment in runner.experiments.items():
        _, external_baselines = experiment.select_methods(runner.options.methods)
        for baseline in external_baselines:
            baseline.validate_files(experiment.split_count)
        dataset_counts.update({baseline.pattern for baseline in external_baselines})
        study_files = _STUDY_FILES if experiment.config.study else ()
        OutputDirectory(directory, runner.writer, is_stored_file).check_files(
            (*STORED_FILES, *_TABLE_FILES, *study_files)
        )
    for pattern, count in dataset_counts.items():
        if count > 1:
            runner.options.watcher.note(
                f"{pattern} is scored on {count} data sets; "
                "for one file per data set, put {data} in the path"
            )


def _evaluate_and_save(context: ExperimentContext) -> pd.DataFrame:
    results = evaluate_on_test(context)
    directory = OutputDirectory(context.directory)
    old_names = directory.filter_replaceable((*_TABLE_FILES, *_STUDY_FILES))
    save_results(context, results, dict.fromkeys(old_names) | build_derived_files(results))
    return results.summarize_metrics()


def _write_reports(runner: ExperimentRunner, summaries: dict[Path, pd.DataFrame]) -> None:
    reports = {
        target: sources for path in summaries for target, sources in find_reports(path).items()
    }
    scored_directories = [directory for directory, summary in summaries.items() if len(summary)]
    if runner.has_dataset_list and scored_directories:
        reports.pop((runner.out / REPORT_DIRECTORY).resolve(), None)
        html_path = write_report(scored_directories, runner.out / REPORT_DIRECTORY)
        runner.options.watcher.note(f"Wrote {html_path}")
    for target, sources in reports.items():
        regenerate_report(target, sources)
        runner.options.watcher.note(f"Regenerated the report in {target}")
