"""Writes a config's splits as files, for `cofi split`."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

from cofipoints.data.events import Events
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.execution.split_loading import load_splits
from cofipoints.io.csv_writer import write_rows
from cofipoints.progress import Watcher
from cofipoints.splitting.split import PART_NAMES
from cofipoints.utils.file_manifest import OutputDirectory
from cofipoints.utils.file_writer import StrPath, Writer


def write_splits(
    config: StrPath, output_directory: Path, data_directory: Path | None, watcher: Watcher
) -> None:
    """Write copy1-train and so on; for a list of data sets, into one subdirectory each."""
    experiments = load_experiments(config)
    writer = Writer(path for experiment in experiments.values() for path in experiment.inputs)
    for dataset_name, experiment in experiments.items():
        directory, parts = output_directory / dataset_name, dict[str, Events | None]()
        splitter = experiment.splitter
        if splitter.plan.valid:  # other tools may need a validation part even without a search
            splitter = replace(splitter, needs_validation=True)
        splits = load_splits(experiment.data, splitter, data_directory, watcher)
        for number, split in enumerate(splits, 1):
            # None deletes the file of a part that only an earlier split had.
            parts |= {f"copy{number}-{name}": split.get_parts().get(name) for name in PART_NAMES}
        files = {name: _serialize_pairs(part) if part else None for name, part in parts.items()}
        existing_names = {name for name in parts if (directory / name).exists()}
        # Old parts are deleted first, so that a killed process cannot leave parts of two splits.
        OutputDirectory(directory, writer).write_files(dict.fromkeys(files), files)
        for name, part in parts.items():
            if part:
                watcher.note(f"{directory / name}: {len(part):,} pairs")
            elif name in existing_names:
                watcher.note(f"Removed {directory / name}, a part of an earlier split")
        if splitter.refit and splitter.needs_validation:
            watcher.note(
                "To compare with `cofi run`, train the final model on the train and valid parts; "
                f"`cofi run` refits on {len(split.test.train):,} pairs in the last copy"
            )
        if unrelated_paths := sorted(
            str(path) for path in directory.glob("copy*-*") if path.name not in parts
        ):
            watcher.note(f"Not part of this split: {', '.join(unrelated_paths)}")


def _serialize_pairs(events: Events) -> bytes:
    """Return `user item` lines, as in the paper's files; TSV with a header for non-numeric IDs."""
    buffer = BytesIO()
    if all(ids.astype(str).str.fullmatch(r"\d+").all() for ids in (events.users, events.items)):
        write_rows(buffer, events.get_id_columns(), " ")
    else:
        buffer.write(b"user\titem\n")
        write_rows(buffer, events.get_id_columns(), "\t")
    return buffer.getvalue()
