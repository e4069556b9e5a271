"""Parses the config keys `methods` and `study` (a parameter sweep) into result rows."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from cofipoints.errors import ConfigError
from cofipoints.experiment.config.dataset_config import resolve_path
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import (
    MAX_GRID_SIZE,
    Hyperparameters,
    SearchSpace,
    parse_domains,
)
from cofipoints.models.base import Method
from cofipoints.models.registry import find_method, list_method_names
from cofipoints.utils.validation import Settings, format_unknown_name

EXTERNAL_METHOD = "lists"  # the config key, and the stored method name, of an external baseline
_SEARCH_SHORTHAND = "search"  # equivalent to {grid: default}
_CUSTOM_METHOD_PATTERN = r"[\w.]+:[\w.]+"  # module:Class; other keys with a colon are labels


class _MethodEntry(Settings):
    """The keys of a `methods` entry that are not hyperparameters."""

    method: str | None = None
    label: str | None = Field(None, min_length=1)
    grid: Literal["default"] | None = None


class _ExternalEntry(Settings):
    lists: str
    label: str | None = Field(None, min_length=1)


@dataclass(frozen=True)
class ExternalBaseline:
    """A result row that is evaluated from files of external recommendations.

    Attributes:
        name: The key under the config's `methods`.
        label: The display name in tables.
        pattern: The file path, with the placeholder {copy} for the 1-based split number.
    """

    name: str
    label: str
    pattern: Path

    def list_paths(self, split_count: int) -> list[Path]:
        """Return the recommendation file of each split."""
        return [
            Path(str(self.pattern).replace("{copy}", str(index + 1)))
            for index in range(split_count)
        ]

    def validate_files(self, split_count: int) -> None:
        """Raise `ConfigError` unless a separate file exists for each split."""
        paths, key_path = self.list_paths(split_count), f"methods.{self.name}.lists"
        if len(set(paths)) < split_count:
            raise ConfigError(
                f"{key_path}: each of the {split_count} splits needs a separate file; "
                "put {copy} in the path"
            )
        for path in paths:
            if not path.exists():
                raise ConfigError(f"{key_path}: {path} does not exist")


def parse_method_entries(
    config: Config, config_directory: Path, dataset_name: str
) -> tuple[list[SearchSpace], list[ExternalBaseline]]:
    """Return the rows to train and the external baselines, or raise `ConfigError`.

    Args:
        config: The config for one dataset.
        config_directory: The base of relative paths, and the import path of custom methods.
        dataset_name: The value of the placeholder {data} in the path of an external baseline.
    """
    sweep_points, spaces, baselines = _parse_sweep_points(config), dict[str, SearchSpace](), []
    for name, entry_value in config.methods.items():
        values = {"grid": "default"} if entry_value == _SEARCH_SHORTHAND else entry_value or {}
        if not isinstance(values, dict):
            raise ConfigError(
                f"methods.{name}: must be a mapping or {_SEARCH_SHORTHAND!r}, not {values!r:.60}"
            )
        is_method_name = name in list_method_names() or re.fullmatch(_CUSTOM_METHOD_PATTERN, name)
        method = find_method(name, config_directory.resolve()) if is_method_name else None
        if EXTERNAL_METHOD in values and not (
            method and EXTERNAL_METHOD in method.Params.model_fields
        ):
            entry = _ExternalEntry.from_values(values, f"methods.{name}")
            pattern = resolve_path(entry.lists.replace("{data}", dataset_name), config_directory)
            baselines.append(ExternalBaseline(name, entry.label or name, pattern))
        else:
            entry_spaces = _build_search_spaces(
                name, method, values, sweep_points, config, config_directory.resolve()
            )
            spaces |= {space.name: space for space in entry_spaces}
    _validate_sweep_keys(config, list(spaces.values()))
    return list(spaces.values()), baselines


def _parse_sweep_points(config: Config) -> list[Hyperparameters]:
    """Return the zipped lists of `study`, or one empty point if there is no sweep."""
    lengths = {key: len(values) for key, values in config.study.items()}
    if len(set(lengths.values())) > 1:
        raise ConfigError(f"study: the lists are zipped, so their lengths must be equal: {lengths}")
    points = list(zip(*config.study.values(), strict=True))
    if any(isinstance(value, list | dict) for point in points for value in point):
        raise ConfigError("study: the value of each key must be a list of scalars")
    return [dict(zip(config.study, point, strict=True)) for point in points] or [{}]


def _build_search_spaces(
    name: str,
    named_method: type[Method] | None,
    values: dict[str, Any],
    sweep_points: list[Hyperparameters],
    config: Config,
    config_directory: Path,
) -> list[SearchSpace]:
    """Return an entry's search space at each sweep point.

    `named_method` is the method called `name`, or None if `name` is only a label.
    """
    key_path = f"methods.{name}"
    reserved_keys = _MethodEntry.model_fields.keys() - (
        named_method.Params.model_fields if named_method else ()
    )
    entry = _MethodEntry.from_values(
        {key: values[key] for key in values if key in reserved_keys}, key_path
    )
    params = {key: values[key] for key in values if key not in reserved_keys}
    method_name = entry.method or name
    if named_method and method_name != name:
        raise ConfigError(
            f"{key_path}: {name} is a method name, so it cannot have method: {method_name}; "
            "rename the entry"
        )
    method = find_method(method_name, config_directory)
    method_label = vars(method).get("label") or name.rpartition(":")[2]
    label = entry.label or (method_label if named_method else name)
    domains = parse_domains(method, {**method.grid, **params} if entry.grid else params, key_path)
    spaces = []
    for sweep_point in sweep_points:
        point = {key: sweep_point[key] for key in sweep_point if _is_swept(key, name, method)}
        swept_params = {key.rpartition(".")[2]: value for key, value in point.items()}
        can_stop_early = method.schedule is not None and method.schedule not in swept_params
        patience = config.search.patience if can_stop_early else None
        point_domains = domains | parse_domains(method, swept_params, "study")
        spaces.append(SearchSpace(name, label, method_name, method, point, point_domains, patience))
    return spaces


def _is_swept(sweep_key: str, entry: str, method: type[Method]) -> bool:
    """Return whether a `study` key, such as factors or bpr.factors, applies to `entry`."""
    prefix, _, parameter = sweep_key.rpartition(".")
    return prefix == entry if prefix else parameter in method.Params.model_fields


def _validate_sweep_keys(config: Config, spaces: list[SearchSpace]) -> None:
    for key in config.study:
        if not any(key in space.sweep_point for space in spaces):
            names = {name: None for space in spaces for name in space.method.Params.model_fields}
            raise ConfigError(f"study: {format_unknown_name('key', key, names)}")


def validate_selected_methods(
    config: Config, spaces: list[SearchSpace], baselines: list[ExternalBaseline]
) -> None:
    """Raise `ConfigError` if a selected row does not support the metrics, split or search."""
    if baselines and "auc" in config.metrics:
        raise ConfigError(
            f"metrics: auc requires scores, but {baselines[0].name} is a file of recommendations"
        )
    for space in spaces:
        if "auc" in [*config.metrics, config.selection_metric] and not space.method.has_scores:
            raise ConfigError(
                f"metrics: auc requires scores, but {space.entry} ranks items without scores"
            )
        if config.split.users and not space.method.serves_new_users:
            raise ConfigError(
                f"split.users: {space.entry} cannot serve new users, which this split holds out"
            )
        if config.search.kind == "grid" and space.size == math.inf:
            raise ConfigError(f"methods.{space.entry}: a range requires search.kind random or tpe")
    size = sum(space.size for space in spaces)
    if config.search.kind == "grid" and size > MAX_GRID_SIZE:
        raise ConfigError(
            f"methods: the grids have {size:,} points, which exceeds the limit of "
            f"{MAX_GRID_SIZE:,}; use search.kind random or tpe"
        )
