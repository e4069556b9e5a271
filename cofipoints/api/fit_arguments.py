"""Resolves the method, parameters and options of `cofi fit` from `--from` and `--set`."""

from pathlib import Path
from typing import Any, NamedTuple

from cofipoints.data.events import Events
from cofipoints.experiment.config.yaml_loader import parse_yaml
from cofipoints.experiment.results.model_selection import select_method
from cofipoints.experiment.results.storage import (
    CHOSEN_FILE,
    RUN_FILE,
    RunRecord,
    SearchResultsFile,
    load_json,
)
from cofipoints.models.registry import DEFAULT_METHOD, find_method
from cofipoints.progress import Watcher
from cofipoints.splitting.config import SplitConfig


def resolve_method_and_params(
    method: str | None,
    result_directory: Path | None,
    param_overrides: dict[str, str],
    watcher: Watcher,
    events: Events,
    repeats: bool = False,
) -> tuple[str, dict[str, Any]]:
    """Return the name and the parameters of the method to train.

    Args:
        method: A method name or, with `result_directory`, the name of one of its results. None
            means the result with the best validation score, or else the default method.
        result_directory: The value of `--from`.
        param_overrides: The values of `--set` as YAML text. They override stored parameters.
        watcher: Is told which result is selected.
        events: The training data. Results without a comparable validation score are compared on
            a split of it.
        repeats: Whether history items may be recommended, in the model and in that comparison.

    Raises:
        CofiError: If `result_directory` has no such result, or a parameter is invalid.
    """
    if result_directory:
        method, params = select_method(result_directory, method, events, repeats, watcher)
    else:
        method, params = method or DEFAULT_METHOD, {}
    overrides = {key: parse_yaml(text, f"--set {key}") for key, text in param_overrides.items()}
    params = params | overrides
    find_method(method, Path.cwd()).Params.from_values(params, "--set")
    return method, params


class RunOptions(NamedTuple):
    """The options of a run that `cofi fit --from` inherits."""

    reader_options: dict[str, Any]
    repeats: bool = False
    horizon: str | None = None


def load_run_options(directory: Path | None) -> RunOptions:
    """Return the options of the run or search in a result directory, or the defaults."""
    if not (directory and (directory / CHOSEN_FILE).exists()):
        return RunOptions({})
    search_results = load_json(SearchResultsFile, directory / CHOSEN_FILE)
    data = search_results.data if isinstance(search_results.data, dict) else {}
    reader_options = {key: data[key] for key in data if key not in ("name", "path", "splits")}
    # Before format 3, only run.json stored repeats and horizon.
    if search_results.format < 3 and (directory / RUN_FILE).exists():
        config = load_json(RunRecord, directory / RUN_FILE).config
        horizon = SplitConfig.from_values(config["split"]).prediction_horizon
        return RunOptions(reader_options, config.get("repeats", False), horizon)
    return RunOptions(reader_options, search_results.repeats, search_results.horizon)
