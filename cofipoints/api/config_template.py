"""Writes the config of `cofi init`."""

from pathlib import Path
from typing import Any

from cofipoints.errors import ConfigError
from cofipoints.experiment.config.template import build_config_template
from cofipoints.io.interaction_reader import read
from cofipoints.progress import Watcher
from cofipoints.utils.file_writer import Writer, get_relative_path


def write_config_template(
    data_path: Path, output_path: Path, reader_options: dict[str, Any], watcher: Watcher
) -> None:
    """Write a commented config for the data in `data_path`.

    Raises:
        CofiError: If `output_path` exists, or the data is unreadable or too small to split.
    """
    if output_path.is_file():
        raise ConfigError(f"{output_path} exists; delete it or give another --out")
    events = read(data_path, timed=None, watcher=watcher, **reader_options)
    data_config = {"path": get_relative_path(data_path, output_path.parent), **reader_options}
    text = build_config_template(events, data_config, watcher)
    with Writer([data_path]).open_atomic(output_path, lambda _: False) as file:
        file.write(text.encode())
