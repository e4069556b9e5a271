"""Finds result directories and writes their report."""

import os
from pathlib import Path

from cofipoints.errors import ConfigError, DataError
from cofipoints.experiment.config.loading import REPORT_DIRECTORY
from cofipoints.experiment.results.storage import RUN_FILE, Results
from cofipoints.report.derived_files import HTML_FILE, FileContents, build_derived_files
from cofipoints.report.grouping import ResultsByName
from cofipoints.utils.file_manifest import OutputDirectory, load_manifest
from cofipoints.utils.file_migration import get_committed_path, is_legacy_output
from cofipoints.utils.file_writer import get_relative_path
lazy from cofipoints.report.combined_report import build_combined_files

_MAX_SEARCH_DEPTH = 3  # as in results/PROJECT/CONFIG/DATA


def write_report_files(input_directories: list[Path], output_directory: Path | None) -> Path:
    """Write the report on the results in or below `input_directories`; return its HTML path.

    If `output_directory` is None, each result directory's derived files are regenerated too.
    """
    results_by_path = _load_results(input_directories)
    if not any(results.run.rows for results in results_by_path.values()):
        raise DataError(
            f"{next(iter(results_by_path))} has no metric values: no method has been evaluated"
        )
    report_directory = output_directory or _get_default_report_directory(input_directories)
    derived_files = (
        {}
        if output_directory
        else {path: build_derived_files(results) for path, results in results_by_path.items()}
    )
    for directory, files in derived_files.items():
        OutputDirectory(directory).check_files(files)
    sources = [get_relative_path(directory, report_directory) for directory in results_by_path]
    OutputDirectory(report_directory).write_files(
        _build_report(results_by_path, report_directory), sources=sources
    )
    for directory, files in derived_files.items():
        OutputDirectory(directory).write_files(files)
    return report_directory / HTML_FILE


def find_reports(result_directory: Path) -> dict[Path, list[Path]]:
    """Return the existing reports in and above `result_directory` that include it.

    Returns:
        The result directories of each report, by the directory of the report.
    """
    directory, reports = result_directory.resolve(), {}
    for candidate in [
        directory,
        *(path / REPORT_DIRECTORY for path in [directory, *directory.parents]),
    ]:
        if (candidate / HTML_FILE).is_file():
            sources = [(candidate / path).resolve() for path in load_manifest(candidate).sources]
            if candidate == directory / REPORT_DIRECTORY and not sources:  # predates manifests
                sources = [directory] if is_legacy_output(candidate / HTML_FILE) else []
            if directory in sources:
                reports[candidate] = [source for source in sources if (source / RUN_FILE).exists()]
    return reports


def regenerate_report(report_directory: Path, sources: list[Path]) -> None:
    """Regenerate the report in `report_directory` from the result directories `sources`."""
    results_by_path = {source: Results.from_directory(source) for source in sources}
    files = _build_report(results_by_path, report_directory)
    directory = OutputDirectory(report_directory)
    # Delete obsolete files only from a result directory's report: any other report directory
    # may contain the tables of other results.
    is_nested = sources == [report_directory.parent]
    old_names = load_manifest(report_directory).files if is_nested else {}
    directory.write_files(dict.fromkeys(directory.filter_replaceable(old_names)) | files)


def _build_report(results_by_path: dict[Path, Results], report_directory: Path) -> FileContents:
    nonempty = {path: results for path, results in results_by_path.items() if results.run.rows}
    # In a result directory, table.md and table.tex are the tables of that directory.
    stem = "report" if (report_directory / RUN_FILE).exists() else "table"
    return build_combined_files(_index_by_name(nonempty), stem) if nonempty else {}


def _load_results(directories: list[Path]) -> dict[Path, Results]:
    """Return the results in or below each of `directories`, by resolved path."""
    if not directories:
        raise ConfigError("a report requires at least one result directory")
    nested_results = {path: _load_nested_results(path, _MAX_SEARCH_DEPTH) for path in directories}
    for directory, results_by_path in nested_results.items():
        # The glob `results/*` matches report directories too; they are skipped.
        is_skipped = (directory / HTML_FILE).exists() and any(nested_results.values())
        if not results_by_path and not is_skipped:
            raise DataError(
                f"{directory} is not a result directory of `cofi run`: "
                f"neither it nor its subdirectories contain {RUN_FILE}"
            )
    return {path: results for group in nested_results.values() for path, results in group.items()}


def _load_nested_results(directory: Path, depth: int) -> dict[Path, Results]:
    """Return the results in `directory`, or else those up to `depth` levels below it.

    The datasets of one config keep the order that they have in the config.
    """
    if get_committed_path(directory / RUN_FILE).exists():
        return {directory.resolve(): Results.from_directory(directory)}
    results_by_path: dict[Path, Results] = {}
    if depth > 0:
        for subdirectory in sorted(directory.glob("[!.]*/")):
            results_by_path |= _load_nested_results(subdirectory, depth - 1)
    return dict(
        sorted(results_by_path.items(), key=lambda item: (item[0].parent, item[1].run.place))
    )


def _get_default_report_directory(directories: list[Path]) -> Path:
    if len({directory.resolve() for directory in directories}) == 1:
        return directories[0] / REPORT_DIRECTORY
    return directories[0].resolve().parent / REPORT_DIRECTORY


def _index_by_name(results_by_path: dict[Path, Results]) -> ResultsByName:
    """Return the results by directory name, or by relative path if the names are not unique."""
    if len({path.name for path in results_by_path}) == len(results_by_path):
        return {path.name: results for path, results in results_by_path.items()}
    root = os.path.commonpath(results_by_path)
    return {path.relative_to(root).as_posix(): results for path, results in results_by_path.items()}
