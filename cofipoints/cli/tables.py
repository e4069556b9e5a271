"""The tables that only the CLI prints."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from textwrap import fill

import pandas as pd

from cofipoints.cli.console import ConsoleWatcher
from cofipoints.errors import MethodsFailedError
from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.results.storage import (
    CHOSEN_FILE,
    RUN_FILE,
    Results,
    load_search_results,
)
from cofipoints.experiment.results.tuning import find_bundled_choices
from cofipoints.models.registry import find_method, list_method_names
from cofipoints.report.table import ReportTable
from cofipoints.report.tables import build_hyperparameter_table, build_main_tables
from cofipoints.utils.system_limits import count_usable_cores


def build_run_tables(directory: Path) -> list[ReportTable]:
    """Return the tables that `cofi run` prints for a result directory."""
    results = Results.from_directory(directory) if (directory / RUN_FILE).exists() else None
    return build_main_tables(results) if results and results.run.rows else []


def build_search_tables(
    experiments: Mapping[Path, Experiment], method_names: list[str] | None, directory: Path
) -> list[ReportTable]:
    """Return the table that `cofi tune` prints, in which rows that it did not search are marked.

    Args:
        experiments: The experiments of the command, by result directory.
        method_names: The value of `--methods`.
        directory: The result directory.
    """
    search_results = load_search_results(directory / CHOSEN_FILE)
    search_spaces, _ = experiments[directory].select_methods(method_names)
    bundled_names = find_bundled_choices(experiments[directory], search_results)
    suffixes = {
        name: " (bundled)" if name in bundled_names else " (earlier search)"
        for name in search_results.keys() - {space.name for space in search_spaces}
    }
    labeled = {name + suffixes.get(name, ""): result for name, result in search_results.items()}
    return [build_hyperparameter_table(f"Selected on validation, in {directory}", labeled)]


@contextmanager
def print_tables_on_exit(
    console: ConsoleWatcher,
    build_tables: Callable[[Path], list[ReportTable]],
    directories: list[Path],
) -> Iterator[None]:
    """Print each directory's tables after the block, also if it raises `MethodsFailedError`."""
    failure = None
    try:
        yield
    except MethodsFailedError as error:
        failure = error
    for directory in directories:
        for table in build_tables(directory):
            if table.rows:
                console.print_table(table)
    console.note(f"\nThe results are in {', '.join(map(str, directories))}")
    if failure:
        raise failure


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e13))))  # `timedelta` overflows at 8.6e13 s


def build_dry_run_table(planned_trials: pd.DataFrame, jobs: int | None) -> ReportTable:
    """Return the table of `--dry-run`. `jobs` is the value of `--jobs`."""
    rows = [
        [": ".join(names), fill(params, 56), f"{run_count:,}", _format_duration(seconds)]
        for *names, params, run_count, seconds in planned_trials.to_numpy()
    ]
    jobs = jobs or count_usable_cores()
    run_count, seconds = planned_trials["runs"].sum(), planned_trials["seconds"].sum()
    note = f"{run_count:,} runs; roughly {_format_duration(seconds / jobs)} on {jobs} cores."
    header = ["Method", "Parameters", "Runs", "CPU time"]
    return ReportTable("Planned trials", header, rows, [note], text_column_count=2)


def build_mismatch_table(comparison: pd.DataFrame, tolerance: float) -> ReportTable:
    """Return the rows of `compare_results` that fail `cofi check`."""
    rows = [
        [*keys, f"{expected:.4f}", "missing" if pd.isna(actual) else f"{actual:.4f}"]
        for *keys, expected, actual, _ in comparison[comparison["exceeds_tolerance"]].to_numpy()
    ]
    title = f"{len(rows)} of {len(comparison)} cells differ by more than {tolerance:g}"
    return ReportTable(
        title, ["Dataset", "Method", "Metric", "Expected", "Actual"], rows, text_column_count=3
    )


def _list_parameters(method_name: str) -> list[tuple[str, str, str]]:
    """Return the name, default and description of each parameter of a method."""
    fields = find_method(method_name, Path.cwd()).Params.model_fields
    return [
        (
            name,
            "auto" if field.default is None else str(field.default).lower(),
            field.description or "",
        )
        for name, field in fields.items()
    ]


def build_method_table() -> ReportTable:
    """Return every method with its default parameters."""
    rows = [
        [
            name,
            find_method(name).label,
            fill(" ".join(f"{key}={default}" for key, default, _ in _list_parameters(name)), 64),
        ]
        for name in list_method_names()
    ]
    note = "`cofi methods NAME` describes a method's parameters."
    return ReportTable(
        "Methods", ["Name", "Label", "Parameters and defaults"], rows, [note], text_column_count=3
    )


def build_parameter_table(method_name: str) -> ReportTable:
    """Return one method's parameters, each with its default, search grid and description."""
    grid = find_method(method_name, Path.cwd()).grid
    rows = [
        [name, default, " ".join(map(str, grid.get(name, ()))).lower(), description]
        for name, default, description in _list_parameters(method_name)
    ]
    header = ["Parameter", "Default", "Grid", "Description"]
    return ReportTable(method_name, header, rows, text_column_count=4)
