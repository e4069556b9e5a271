"""Selects the method and hyperparameters for `cofi fit --from` from a result directory."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from cofipoints.data.events import Events
from cofipoints.errors import CofiError, ConfigError
from cofipoints.experiment.config.method_config import EXTERNAL_METHOD
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import Hyperparameters, SearchSpace
from cofipoints.experiment.execution.executors import ThreadExecutor
from cofipoints.experiment.execution.trial_scheduler import TrialScheduler
from cofipoints.experiment.execution.trial_store import open_store
from cofipoints.experiment.results.storage import (
    CHOSEN_FILE,
    RUN_FILE,
    RunRecord,
    load_json,
    load_search_results,
)
from cofipoints.experiment.search.method_comparison import compute_validation_scores
from cofipoints.models.registry import find_method
from cofipoints.progress import Watcher
from cofipoints.utils.system_limits import count_usable_cores


class MethodSpec(NamedTuple):
    """A method name, with the hyperparameters of the first split."""

    method: str
    params: Hyperparameters


def select_method(
    directory: Path, name: str | None, data: Events, repeats: bool, watcher: Watcher
) -> MethodSpec:
    """Return the row `name` of `directory`; for None, the row with the best validation score.

    All rows are evaluated again on a split of `data` if a row has no stored score because it was
    not searched, or if `repeats`, the option of the model to be fitted, differs from the run's.

    Raises:
        CofiError: If `directory` has no such row, or the run's split cannot be applied to `data`.
    """
    run = load_json(RunRecord, directory / RUN_FILE) if (directory / RUN_FILE).exists() else None
    rows, choices = run.rows if run else {}, load_search_results(directory / CHOSEN_FILE)
    specs = {
        key: MethodSpec(row.method, row.settings[0])
        for key, row in rows.items()
        if row.method != EXTERNAL_METHOD
    }
    specs |= {key: MethodSpec(choice.method, choice.settings[0]) for key, choice in choices.items()}
    if not specs:
        children = ", ".join(
            str(path.parent) for path in sorted(directory.glob(f"*/{CHOSEN_FILE}"))
        )
        expected = (
            f"one of {children}" if children else "a result directory of `cofi tune` or `cofi run`"
        )
        raise ConfigError(f"{directory} holds no results; set --from to {expected}")
    run_repeats = run is not None and run.config.get("repeats", False)
    if name is None:
        scores = {key: choice.score for key, choice in choices.items()}
        are_scores_usable = specs.keys() == scores.keys() and repeats == run_repeats
        if run and len(specs) > 1 and not are_scores_usable:
            scores = _compare_methods(
                directory, run.config | {"repeats": repeats}, specs, data, watcher
            )
        if not run:
            watcher.note("Comparing the searched methods only; `cofi run` adds the other methods")
        name = max(specs, key=lambda key: scores.get(key, -math.inf))
        summary = ", ".join(f"{key} {score:.4f}" for key, score in scores.items())
        watcher.note(
            f"{name} has the best validation score ({summary})"
            if len(scores) > 1
            else f"Using {name}"
        )
    if name not in specs:
        raise ConfigError(
            f"{directory} has no results for {name!r}; set --method to one of {', '.join(specs)}"
        )
    return specs[name]


def _compare_methods(
    directory: Path,
    config_values: dict[str, Any],
    specs: dict[str, MethodSpec],
    data: Events,
    watcher: Watcher,
) -> dict[str, float]:
    config, worker_count = Config.from_values(config_values), count_usable_cores()
    has_predefined_split = "test" not in config_values["split"] and config.split.at is None
    has_time_key = isinstance(config.data, dict) and config.data.get("time") is not None
    if has_predefined_split and not has_time_key:  # as in the run, methods get no timestamps
        data = data.drop_unused_columns(times=False, repeats=config.repeats)
    try:
        candidates = [
            (SearchSpace(name, name, method, find_method(method, Path.cwd()), {}, {}), params)
            for name, (method, params) in specs.items()
        ]
        with open_store(directory, read_only=True) as store:
            scheduler = TrialScheduler(
                store, ThreadExecutor(worker_count), watcher, worker_count=worker_count
            )
            return compute_validation_scores(
                candidates, config, data, has_predefined_split, scheduler
            )
    except CofiError as error:
        raise CofiError(
            f"cannot compare the methods of {directory} ({error}); select one with --method"
        ) from None
