"""Loads a dataset and generates its splits."""

from collections.abc import Iterator
from pathlib import Path

from cofipoints.data.events import Events
from cofipoints.datasets.registry import load_dataset_files, load_named_dataset
from cofipoints.experiment.config.dataset_config import DatasetConfig
from cofipoints.io.interaction_reader import read
from cofipoints.progress import SILENT, Watcher
from cofipoints.splitting.split import Split, validate_disjoint
from cofipoints.splitting.splitter import Splitter
from cofipoints.utils.file_writer import StrPath


def load_splits(
    dataset: DatasetConfig, splitter: Splitter, data_dir: StrPath | None, watcher: Watcher
) -> Iterator[Split]:
    """Read `dataset` and yield its splits. Built-in datasets are cached in `data_dir`."""
    is_timed = splitter.plan.is_timed
    if dataset.splits:
        for split_index, files in enumerate(dataset.splits):
            yield splitter.split_predefined(
                _read_split_files(dataset, files, splitter.repeats, watcher), split_index
            )
    elif dataset.is_published_split:
        train, test = load_dataset_files(dataset.name, data_dir, False, watcher)
        yield splitter.split_predefined({"train": train, "test": test}, 0)
    elif dataset.path:
        events = read(dataset.path, timed=is_timed, watcher=watcher, **dataset.reader_options)
        yield from splitter.generate_splits(events, watcher)
    else:
        yield from splitter.generate_splits(
            load_named_dataset(dataset.name, data_dir, is_timed, watcher), watcher
        )


def _read_split_files(
    dataset: DatasetConfig, files: dict[str, Path], repeats: bool, watcher: Watcher
) -> dict[str, Events]:
    def read_parts(timed: bool | None, watcher: Watcher) -> dict[str, Events]:
        return {
            part: read(path, timed=timed, watcher=watcher, **dataset.reader_options)
            for part, path in files.items()
        }

    is_timed = dataset.reader_options.get("time") is not None
    parts = read_parts(is_timed, watcher)
    # Without the key `time`, methods get no timestamps, but the overlap check needs them.
    checked_parts = read_parts(None, SILENT) if repeats and not is_timed else parts
    validate_disjoint([(files[part], checked_parts[part]) for part in files], repeats=repeats)
    return parts
