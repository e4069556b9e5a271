"""The resolved config for one dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cofipoints.errors import ConfigError
from cofipoints.experiment.config.dataset_config import DatasetConfig
from cofipoints.experiment.config.method_config import ExternalBaseline
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import SearchSpace
from cofipoints.splitting.splitter import Splitter
from cofipoints.utils.file_writer import get_relative_path
from cofipoints.utils.validation import format_unknown_name

_PREDEFINED_SPLIT_KEYS = {"valid", "seed", "refit"}  # `split` keys that apply to a predefined split


@dataclass(frozen=True)
class Experiment:
    """The specification of one result directory.

    Attributes:
        path: The config file.
        config: Its values, with this dataset's `overrides` applied.
        data: The dataset.
        spaces: One search space for each result row that is trained.
        external_baselines: The result rows that are evaluated from recommendation files.
        dataset_index: The index in the config's `data`; None if that is not a list.
    """

    path: Path
    config: Config
    data: DatasetConfig
    spaces: list[SearchSpace]
    external_baselines: list[ExternalBaseline]
    dataset_index: int | None

    @property
    def bundled_choices_path(self) -> Path:
        """The optional file of search results that are used under any implementation version."""
        prefix = "" if self.dataset_index is None else f"{self.data.directory_name}-"
        return self.path.parent / "chosen" / f"{prefix}{self.path.stem}.json"

    @property
    def inputs(self) -> list[Path]:
        """The files that must exist, and that no output may overwrite."""
        return [self.path, *self.data.input_paths]

    @property
    def splitter(self) -> Splitter:
        """The splitter, with the default of `split.refit` resolved."""
        config, splits = self.config, self.data.splits
        # By default, the final fit excludes a validation file and the paper's validation set.
        if self.data.has_predefined_split:
            excludes_validation = bool(splits) and "valid" in splits[0]
        else:
            excludes_validation = config.split.is_paper_protocol and not config.repeats
        refit = not excludes_validation if config.split.refit is None else config.split.refit
        needs_validation = any(space.needs_validation for space in self.spaces)
        return Splitter(config.split, config.repeats, refit, needs_validation)

    @property
    def split_count(self) -> int:
        """The number of splits, which is 1 for a published or deterministic split."""
        if self.data.is_published_split or self.config.split.is_deterministic:
            return 1
        return len(self.data.splits) or self.config.split.copies

    @property
    def row_names(self) -> list[str]:
        """The names of the result rows, in the order of the config's `methods`."""
        entries = {space.name: space.entry for space in self.spaces}
        entries |= {baseline.name: baseline.name for baseline in self.external_baselines}
        return sorted(entries, key=lambda name: list(self.config.methods).index(entries[name]))

    def select_methods(
        self, entries: list[str] | None
    ) -> tuple[list[SearchSpace], list[ExternalBaseline]]:
        """Return the rows whose key under `methods` is in `entries`; all rows for None."""
        for name in entries or ():
            if name not in self.config.methods:
                raise ConfigError(
                    f"--methods: {format_unknown_name('method', name, self.config.methods)}"
                )
        return (
            [space for space in self.spaces if not entries or space.entry in entries],
            [
                baseline
                for baseline in self.external_baselines
                if not entries or baseline.name in entries
            ],
        )

    def to_values(self, directory: Path) -> dict[str, Any]:
        """Return the config with explicit defaults, and with paths relative to `directory`."""
        config = self.config
        values = config.model_dump(mode="json", exclude={"overrides"}, exclude_none=True)
        values["data"] = self.data.to_values(directory)
        values["seed"] = config.seed if len(config.seed) > 1 else config.seed[0]
        split = values["split"] | {"refit": self.splitter.refit}
        if self.data.has_predefined_split:
            split = {key: split[key] for key in split if key in _PREDEFINED_SPLIT_KEYS}
        elif config.split.at is not None:
            split = {key: split[key] for key in split if key not in ("test", "by", "copies")}
        elif config.split.is_deterministic:
            del split["copies"]
        values["split"] = split
        for baseline in self.external_baselines:
            values["methods"][baseline.name]["lists"] = get_relative_path(
                baseline.pattern, directory
            )
        return values


def validate_split_keys(config: Config, dataset: DatasetConfig) -> None:
    """Raise `ConfigError` if a `split` key has no effect on the predefined split of `dataset`."""
    unused_keys = config.split.model_fields_set - _PREDEFINED_SPLIT_KEYS
    if dataset.is_built_in or config.split.copies == len(dataset.splits):
        unused_keys.discard("copies")  # other datasets of the config may use it
    if config.split.valid and dataset.splits and "valid" in dataset.splits[0]:
        unused_keys.add("valid")
    if unused_keys:
        target = "data.splits" if dataset.splits else f"{dataset.name}, which has a published split"
        raise ConfigError(f"split.{min(unused_keys)}: this key has no effect on {target}")
