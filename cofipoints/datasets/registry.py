"""The built-in datasets: the paper's four, published benchmark splits, and a synthetic one."""

import os
from functools import cache
from pathlib import Path

import yaml
from platformdirs import user_cache_path

from cofipoints.data.events import Events
from cofipoints.datasets.download import DataFile, download_file
from cofipoints.datasets.synthetic import generate_demo
from cofipoints.errors import ConfigError, DataError
from cofipoints.io.interaction_reader import read
from cofipoints.progress import Watcher
from cofipoints.utils import package_data
from cofipoints.utils.file_writer import StrPath
from cofipoints.utils.validation import Settings

DEMO = "demo"


class NamedDataset(Settings):
    """An entry of data/sources.yaml."""

    label: str
    min_rating: float | None = None
    timed: bool = False
    divided: bool = False  # whether the files are a published train/test split, one line per user
    files: list[DataFile] = []


@cache
def get_named_datasets() -> dict[str, NamedDataset]:
    """Return the built-in datasets by name."""
    entries = yaml.safe_load((package_data.DATA / "sources.yaml").read_bytes())
    return {name: NamedDataset.from_values(entry) for name, entry in entries.items()}


def load_named_dataset(
    name: str, data_dir: StrPath | None, timed: bool, watcher: Watcher
) -> Events:
    """Return the union of a dataset's files. The arguments are those of `load_dataset_files`."""
    if timed and not get_named_datasets()[name].timed:
        raise ConfigError(f"split: {name} has no timestamps, which by: time and at require")
    if name == DEMO:
        watcher.note("demo is synthetic data: its metric values do not apply to real users")
        return generate_demo()
    parts = load_dataset_files(name, data_dir, timed, watcher)
    return parts[0] if len(parts) == 1 else Events.from_parts(*parts)


def get_data_directory() -> Path:
    """Return the default data directory: COFI_DATA, or else one in the user's cache directory."""
    try:
        return Path(os.environ.get("COFI_DATA") or user_cache_path("cofipoints") / "datasets")
    except RuntimeError:
        raise ConfigError("there is no home directory; set COFI_DATA or give --data-dir") from None


def load_dataset_files(
    name: str, data_dir: StrPath | None, timed: bool, watcher: Watcher
) -> list[Events]:
    """Read each file of a built-in dataset, after downloading it if it is missing.

    Args:
        name: A key of `get_named_datasets()`.
        data_dir: The parent of the dataset's directory; by default `get_data_directory()`.
        timed: Whether to read the timestamps.
        watcher: Receives messages and download progress.

    Raises:
        DataError: If a file cannot be downloaded or read, or has the wrong digest.
    """
    entry, directory = get_named_datasets()[name], Path(data_dir or get_data_directory()) / name
    layout = "lists" if entry.divided else "pairs"
    parts = []
    for file in entry.files:
        path = directory / file.name
        if not path.exists():
            download_file(file, directory, watcher)
        # Read before the digest is checked, because a reader error names the invalid line.
        parts.append(
            read(path, timed=timed, watcher=watcher, layout=layout, min_rating=entry.min_rating)
        )
        if not file.matches_digest(path):
            raise DataError(
                f"{path} is not the published file: its digest differs. "
                "Delete it to download it again"
            )
    return parts
