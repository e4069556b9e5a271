"""Locates a config by path or name, and builds one experiment for each of its datasets."""

from pathlib import Path
from typing import Any

from cofipoints.datasets.registry import get_named_datasets
from cofipoints.errors import CofiError, ConfigError
from cofipoints.experiment.config.dataset_config import DatasetConfig
from cofipoints.experiment.config.experiment import Experiment, validate_split_keys
from cofipoints.experiment.config.method_config import parse_method_entries
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.yaml_loader import read_yaml
from cofipoints.utils import package_data
from cofipoints.utils.file_writer import StrPath
from cofipoints.utils.validation import format_unknown_name

REPORT_DIRECTORY = "report"  # for the combined report; a sibling of the result directories
_MAX_DATASET_COUNT = 100


def load_experiments(name: StrPath) -> dict[str, Experiment]:
    """Return a config's experiments by the name of their result directory under `--out`.

    That name is "" if the config's `data` is not a list.

    Args:
        name: A path, the name of a bundled config, or DATA-NAME for one dataset of the latter.

    Raises:
        ConfigError: For the first invalid value, with its key path.
    """
    path, dataset_name = _find_config(Path(name))
    values = read_yaml(path)
    try:
        experiments = _build_experiments(path, values)
    except CofiError as error:
        raise ConfigError(f"{path}: {error}") from None
    if dataset_name and dataset_name not in experiments:
        raise ConfigError(f"{path}: data does not list the dataset {dataset_name}")
    return {"": experiments[dataset_name]} if dataset_name else experiments


def _find_config(name: Path) -> tuple[Path, str | None]:
    """Return the config file, and the dataset name if `name` has the form DATA-NAME."""
    if name.is_file():
        return name, None
    bundled_paths = {path.stem: path for path in sorted(package_data.CONFIGS.rglob("*.yaml"))}
    if str(name) in bundled_paths:
        return bundled_paths[str(name)], None
    for dataset_name in get_named_datasets():
        if path := bundled_paths.get(str(name).removeprefix(f"{dataset_name}-")):
            return path, dataset_name
    if name.suffix or len(name.parts) > 1:
        raise ConfigError(f"{name}: no such config file")
    raise ConfigError(format_unknown_name("config", str(name), bundled_paths))


def _build_experiments(path: Path, values: Any) -> dict[str, Experiment]:
    if not isinstance(values, dict):
        raise ConfigError("a config must be a mapping with the keys data and methods")
    base_config = Config.from_values(values)
    datasets = _parse_datasets(base_config, path)
    if unknown_names := base_config.overrides.keys() - datasets:
        raise ConfigError(
            f"overrides: {format_unknown_name('dataset', min(unknown_names), datasets)}"
        )
    is_list, experiments = isinstance(base_config.data, list), {}
    for index, (name, dataset) in enumerate(datasets.items()):
        overrides = base_config.overrides.get(name, {})
        if forbidden_keys := overrides.keys() & {"data", "overrides"}:
            raise ConfigError(f"overrides.{name}: {min(forbidden_keys)} cannot be overridden")
        config = Config.from_values(_apply_overrides(values, overrides), f"overrides.{name}")
        if dataset.has_predefined_split:
            validate_split_keys(config, dataset)
        spaces, baselines = parse_method_entries(config, path.parent, dataset.directory_name)
        experiments[name if is_list else ""] = Experiment(
            path, config, dataset, spaces, baselines, index if is_list else None
        )
    return experiments


def _parse_datasets(config: Config, path: Path) -> dict[str, DatasetConfig]:
    is_list = isinstance(config.data, list)
    entries = config.data if is_list else [config.data]
    if not 1 <= len(entries) <= _MAX_DATASET_COUNT:
        raise ConfigError(f"data: must list 1 to {_MAX_DATASET_COUNT} datasets, not {len(entries)}")
    datasets, used_names = {}, {REPORT_DIRECTORY} if is_list else set()
    for dataset in (DatasetConfig.from_values(entry, path, is_list) for entry in entries):
        if dataset.directory_name.casefold() in used_names:  # file systems may be case-insensitive
            raise ConfigError(
                f"data: the result directory {dataset.directory_name!r} would be used twice; "
                "rename the dataset with the key name"
            )
        used_names.add(dataset.directory_name.casefold())
        datasets[dataset.directory_name] = dataset
    return datasets


def _apply_overrides(base: Any, overrides: Any) -> Any:
    """Merge mappings recursively. Any other value in `overrides` replaces that in `base`."""
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: _apply_overrides(base.get(key), value) for key, value in overrides.items()}
