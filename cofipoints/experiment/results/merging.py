"""Merges the rows of a run with the stored rows of its result directory, and saves them."""

import numpy as np

from cofipoints.errors import CofiError
from cofipoints.experiment.config.dataset_config import compute_content_digest
from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.config.method_config import EXTERNAL_METHOD
from cofipoints.experiment.config.schema import SearchConfig
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.source_digest import compute_digest
from cofipoints.experiment.execution.versions import EVALUATION_VERSION, get_implementation_version
from cofipoints.experiment.results.storage import (
    ACTIVITY_KEY,
    RUN_FILE,
    MethodResult,
    Results,
    RunRecord,
    is_stored_file,
    serialize_json,
    strip_sweep_point,
)
from cofipoints.models.registry import BUILT_IN_METHODS
from cofipoints.utils.file_manifest import Contents, OutputDirectory

_TIMING_FIELDS = {"train_seconds", "rank_seconds", "threads"}


def get_current_version(method_name: str) -> str:
    """Return the implementation version of a method, or "" if the method cannot be loaded."""
    if method_name == EXTERNAL_METHOD:
        return str(EVALUATION_VERSION)
    try:
        return get_implementation_version(method_name)
    except CofiError:
        return ""


def merge_results(context: ExperimentContext, results: Results, stored: Results | None) -> Results:
    """Return `results` and the rows of `stored` that remain valid, in the order of the config."""
    rows, per_user = dict(results.run.rows), results.per_user
    if stored:
        # A stored row that differs only in timing is kept, so that a rerun is byte-identical.
        rows |= {
            name: row
            for name, row in stored.run.rows.items()
            if name in rows
            and row.model_dump(exclude=_TIMING_FIELDS)
            == rows[name].model_dump(exclude=_TIMING_FIELDS)
        }
        rows |= _select_retained_rows(context, results.run, stored.run)
        per_user = stored.per_user | per_user
    names = [name for name in dict.fromkeys([*context.experiment.row_names, *rows]) if name in rows]
    run = results.run.model_copy(update={"rows": {name: rows[name] for name in names}})
    return Results(run, {name: per_user[name] for name in [ACTIVITY_KEY, *names]})


def _select_retained_rows(
    context: ExperimentContext, run: RunRecord, stored_run: RunRecord
) -> dict[str, MethodResult]:
    """Return the valid stored rows that this run did not select, with `is_stale` updated."""
    selected_names = {space.name for space in context.spaces} | {
        baseline.name for baseline in context.external_baselines
    }
    retained_rows = {
        name: row.model_copy(update={"is_stale": row.code != get_current_version(row.method)})
        for name, row in stored_run.rows.items()
        if name not in selected_names and not _has_changed_files(context.experiment, name, row)
        if _is_same_experiment(stored_run, run) and _is_same_entry(name, row, stored_run, run)
    }
    if retained_rows:
        context.watcher.note(f"Kept from earlier runs: {', '.join(retained_rows)}")
    if stale_names := [name for name, row in retained_rows.items() if row.is_stale]:
        context.watcher.note(
            f"Marked as stale (from another version of the code): {', '.join(stale_names)}. "
            "Run these methods again to update them"
        )
    return retained_rows


def _is_same_experiment(stored_run: RunRecord, run: RunRecord) -> bool:
    old, new = stored_run.config, run.config
    return (
        stored_run.protocol == run.protocol
        and stored_run.per_user_metric == run.per_user_metric
        and all(old[key] == new[key] for key in ("seed", "study"))
        and SearchConfig.from_values(old["search"]) == SearchConfig.from_values(new["search"])
        and old["split"].get("valid") == new["split"].get("valid")
        and old["split"].get("seed", 0) == new["split"].get("seed", 0)
    )


def _is_same_entry(name: str, row: MethodResult, stored_run: RunRecord, run: RunRecord) -> bool:
    """Return whether a row's config entry and custom source are unchanged, or it has no entry."""
    entry = strip_sweep_point(name) if row.point else name
    if entry not in run.config["methods"]:
        return True
    is_built_in = row.method in (*BUILT_IN_METHODS, EXTERNAL_METHOD)
    is_unchanged = run.config["methods"][entry] == stored_run.config["methods"].get(entry, "absent")
    return is_unchanged and (is_built_in or row.code == get_current_version(row.method))


def _has_changed_files(experiment: Experiment, name: str, row: MethodResult) -> bool:
    """Return whether `row` is an external baseline whose recommendation files have changed."""
    digests = {
        compute_content_digest(path)
        for baseline in experiment.external_baselines
        if baseline.name == name
        for path in baseline.list_paths(experiment.split_count)
    }
    return not digests - {None} <= {params.get("content") for params in row.settings}


def save_results(context: ExperimentContext, results: Results, derived_files: Contents) -> None:
    """Store `results`, such that run.json and per-user.npz agree after a kill at any step.

    Stored rows that change are first copied to `earlier/` and removed from run.json. The rows that
    remain have the same values in the old and the new per-user.npz, which is replaced next.
    """
    first_stage = {}
    if (context.directory / RUN_FILE).exists():
        stored = Results.from_directory(context.directory)
        rows = stored.run.rows
        unchanged_rows = {name: rows[name] for name in rows if _is_row_equal(name, stored, results)}
        if unchanged_rows != rows:
            archive = context.directory / "earlier" / compute_digest(stored.run.model_dump())[:8]
            OutputDirectory(archive, context.writer, is_stored_file).write_files(
                stored.serialize_files()
            )
            context.watcher.note(f"The results that this run replaces are archived in {archive}")
            first_stage[RUN_FILE] = serialize_json(
                stored.run.model_copy(update={"rows": unchanged_rows})
            )
    directory = OutputDirectory(context.directory, context.writer, is_stored_file)
    directory.write_files(first_stage, results.serialize_files(), derived_files)


def _is_row_equal(name: str, stored: Results, results: Results) -> bool:
    """Return whether the row `name` has the same metric values and per-user values in both."""
    return (
        name in results.run.rows
        and results.run.rows[name].figures == stored.run.rows[name].figures
        and np.array_equal(results.per_user[name].astype(np.float32), stored.per_user[name])
    )
