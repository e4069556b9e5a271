"""Parses the config key `data`: a built-in dataset, an interaction file, or predefined splits."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from cofipoints.datasets.registry import get_named_datasets
from cofipoints.errors import ConfigError
from cofipoints.io.reader_options import ReaderOptions, Source
from cofipoints.utils.file_digest import compute_file_digest
from cofipoints.utils.file_writer import get_relative_path
from cofipoints.utils.validation import Settings, format_unknown_name

_FILE_EXTENSION = re.compile(r"\.\w+(\.(gz|bz2|xz|zst|zip))?$")


class _SplitFiles(Settings):
    train: Path
    valid: Path | None = None
    test: Path


class _PredefinedSplits(ReaderOptions):
    """Schema of `data` with the key `splits`. The reader options apply to every file."""

    splits: list[_SplitFiles] = Field(min_length=1, max_length=100)


def resolve_path(path: Path | str, config_directory: Path) -> Path:
    """Return `path` with `~` expanded, joined to `config_directory` unless it is absolute."""
    return config_directory / os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser may raise)


def compute_content_digest(path: Path) -> str | None:
    """Return a SHA-256 of a file or of a directory's files; None for a pipe or a missing path."""
    files = filter(Path.is_file, [path, *sorted(path.rglob("*"))])
    digests = bytes.fromhex("".join(map(compute_file_digest, files)))
    return hashlib.sha256(digests).hexdigest() if digests else None


@dataclass(frozen=True)
class DatasetConfig:
    """One dataset of a config, with its paths resolved against the config's directory.

    Attributes:
        name: The dataset name in the results.
        path: The interaction file, if `data` has the key `path`.
        splits: For each predefined split, its files by part name (train, valid, test).
        reader_options: The keyword arguments of `read` for these files.
    """

    name: str
    path: Path | None = None
    splits: list[dict[str, Path]] = field(default_factory=list)
    reader_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_values(cls, value: Any, config_path: Path, is_list_entry: bool) -> Self:
        """Parse the value of `data`, or one entry if that value is a list."""
        if isinstance(value, str):
            if value.lower() not in get_named_datasets():
                message = format_unknown_name("dataset", value, get_named_datasets())
                raise ConfigError(f"data: {message} (to read a file, write {{path: FILE}})")
            return cls(value.lower())
        if not isinstance(value, dict):
            raise ConfigError(f"data: must be a name, a mapping or a list, not {value!r:.60}")
        values = {key: value[key] for key in value if key != "name"}
        options = {key: values[key] for key in values if key not in ("path", "splits")}
        name = str(value.get("name") or "")
        if "splits" not in values:
            path = resolve_path(Source.from_values(values, "data").path, config_path.parent)
            return cls(name or path.name, path=path, reader_options=options)
        if "path" in values:
            raise ConfigError("data: the keys path and splits are mutually exclusive")
        splits = [
            {part: resolve_path(path, config_path.parent) for part, path in files if path}
            for files in _PredefinedSplits.from_values(values, "data").splits
        ]
        if len({"valid" in files for files in splits}) > 1:
            raise ConfigError("data.splits: either every entry or no entry must have the key valid")
        train_name = _FILE_EXTENSION.sub("", "-".join(splits[0]["train"].parts[-2:]))
        default_name = train_name if is_list_entry else config_path.stem
        return cls(name or default_name, splits=splits, reader_options=options)

    @property
    def directory_name(self) -> str:
        """The name of the result directory, if the config lists several datasets."""
        is_file_name = self.path is not None and self.name == self.path.name
        name = _FILE_EXTENSION.sub("", self.name) if is_file_name else self.name
        return re.sub(r"[^\w.]+", "-", name).strip(".-")[:100] or "data"

    @property
    def input_paths(self) -> list[Path]:
        """The files that the config names; empty for a built-in dataset."""
        if self.path:
            return [self.path]
        return [path for files in self.splits for path in files.values()]

    @property
    def is_built_in(self) -> bool:
        """Whether the dataset comes from the dataset registry."""
        return not (self.path or self.splits)

    @property
    def is_published_split(self) -> bool:
        """Whether it is a built-in dataset with a predefined split."""
        return self.is_built_in and get_named_datasets()[self.name].divided

    @property
    def has_predefined_split(self) -> bool:
        """Whether the dataset consists of separate training and test files."""
        return bool(self.splits) or self.is_published_split

    @property
    def label(self) -> str:
        """The display name in tables."""
        return get_named_datasets()[self.name].label if self.is_built_in else self.name

    def to_values(self, directory: Path) -> str | dict[str, Any]:
        """Return the value of `data`, with paths relative to `directory`."""
        if self.is_built_in:
            return self.name
        splits = [
            {part: get_relative_path(path, directory) for part, path in files.items()}
            for files in self.splits
        ]
        source = (
            {"path": get_relative_path(self.path, directory)} if self.path else {"splits": splits}
        )
        return {"name": self.name, **source, **self.reader_options}
