"""The schemas and I/O of a result directory, from which all tables and plots are derived."""

import io
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cofipoints.errors import CofiError, DataError
from cofipoints.experiment.search.choice import SearchResult
from cofipoints.utils.file_migration import get_committed_path
from cofipoints.utils.validation import Settings

FORMAT = 3
STORED_FILES = ("run.json", "chosen.json", "trials.csv", "per-user.npz")
RUN_FILE, CHOSEN_FILE, TRIALS_FILE, PER_USER_FILE = STORED_FILES
ACTIVITY_KEY = "training pairs"  # the key of the history lengths in per-user.npz; others are rows
TRIAL_COLUMNS = ["method", "setting", "copy", "metric", "validation", "seconds", "error"]


def is_stored_file(path: Path) -> bool:
    """Return whether `path` has the name and the header of one of `STORED_FILES`.

    The rest of the file is not checked, because a run merges edits to these files.
    """
    if path.name == PER_USER_FILE:
        return path.with_name(RUN_FILE).is_file() and is_stored_file(path.with_name(RUN_FILE))
    header = ",".join(TRIAL_COLUMNS) if path.name == TRIALS_FILE else '{\n "format": '
    with path.open(errors="replace") as file:
        return path.name in STORED_FILES and file.read(len(header)) == header


def format_params(params: Mapping[str, object]) -> str:
    """Return hyperparameters in the form "reg=0.1 factors=20"."""
    return " ".join(f"{key}={value}" for key, value in params.items())


def strip_sweep_point(name: str) -> str:
    """Return a row name without its sweep point: bpr for bpr[factors=10]."""
    return re.sub(r"\[[^[]*\]$", "", name)


class SearchResultsFile(Settings):
    """Schema of chosen.json. The field names are its keys.

    Attributes:
        format: The format version.
        data: The resolved value of the config key `data`.
        repeats: The config key `repeats`. Formats 1 and 2 store it in run.json only.
        horizon: The prediction horizon of the split. Formats 1 and 2 do not store it.
        choices: The search results by row name.
    """

    format: int = FORMAT
    data: Any = None
    repeats: bool = False
    horizon: str | None = None
    choices: dict[str, SearchResult] = {}


class MethodResult(Settings):
    """The test results of one row. The field names are keys of run.json.

    `settings`, the timings and each list in `figures` have one element for each split and seed.

    Attributes:
        method: The name in the method registry, or `EXTERNAL_METHOD`.
        label: The display name in tables.
        point: The sweep point, by `study` key.
        settings: The hyperparameters; for an external baseline, the digest of its file.
        choice: The search result, if the row was searched.
        figures: The metric values, by metric name.
        code: The implementation version of the method.
        train_seconds: The training times; empty in format 1 and for an external baseline.
        rank_seconds: The times for ranking and metric computation; empty in the same cases.
        threads: The maximum number of training threads.
        notes: The method's messages about its training, and the input columns that it ignored.
        is_stale: Whether `code` differed from the installed version at the latest run.
    """

    method: str
    label: str
    point: dict[str, Any]
    settings: list[dict[str, Any]]
    choice: SearchResult | None
    figures: dict[str, list[float]]
    code: str
    train_seconds: list[float] = []
    rank_seconds: list[float] = []
    threads: int = 1
    notes: list[str] = []
    is_stale: bool = False


class SplitSizes(Settings):
    """The sizes of the first split. The field names are keys of run.json.

    Attributes:
        users: The number of users in the training set.
        items: The number of items in the training set.
        train: The number of user-item pairs in the training set of the final fit.
        valid: The number of pairs in the validation set.
        test: The number of pairs in the test set.
        scored_users: The number of users in the test evaluation.
    """

    users: int
    items: int
    train: int
    valid: int
    test: int
    scored_users: int


class RunRecord(Settings):
    """Schema of run.json. The field names are its keys.

    Attributes:
        format: The format version.
        dataset: The dataset name.
        label: The display name of the dataset.
        synthetic: Whether the dataset is the generated demo data.
        paper_protocol: Whether the run follows the protocol of the CoFi-points paper.
        protocol: A digest of the splits and the metrics. Rows with equal digests are comparable.
        fingerprints: For each split, the digest of each part.
        cold: A sentence on the cold-start users and items of the first test set.
        metrics: The metric names, with their cutoffs.
        per_user_metric: The metric whose values per-user.npz stores.
        config: The resolved config.
        versions: The library versions, by library name.
        rows: The results by row name.
        sizes: The sizes of the first split; None in format 1.
        description: The sentences of the experimental setup; empty in format 1.
        spread: The unit of repetition: "copies" (splits), "seeds" or "copies and seeds".
        published_split: Whether the results are comparable with published ones on this dataset.
        place: The index of the dataset in the config's `data` list.
    """

    format: int = FORMAT
    dataset: str
    label: str
    synthetic: bool
    paper_protocol: bool
    protocol: str
    fingerprints: list[dict[str, str]]
    cold: str
    metrics: list[str]
    per_user_metric: str
    config: dict[str, Any]
    versions: dict[str, str]
    rows: dict[str, MethodResult]
    sizes: SplitSizes | None = None
    description: list[str] = []
    spread: str = "copies"
    published_split: bool = False
    place: int = 0

    @property
    def study(self) -> str | None:
        """The first swept parameter, which is the x axis of the plot; None without a sweep."""
        return next(iter(self.config["study"]), None)


def upgrade_format(values: dict[str, Any]) -> None:
    """Convert the parsed run.json or chosen.json of any format to the current schema, in place.

    Values that an old file does not determine, such as `sizes`, keep the schema's default.
    `format` is not changed, so that callers can tell a default from a stored value.
    """
    values.pop("contents", None)  # format 2 has digests of the data files, which are unused
    # A format 1 search result has no method; a later file that copied one has null. In format 1,
    # a row name is always a method name, with an optional sweep point.
    choices = {name: row["choice"] for name, row in values.get("rows", {}).items()}
    for name, choice in (choices | values.get("choices", {})).items():
        if choice and not choice.get("method"):
            choice["method"] = strip_sweep_point(name)


def load_json[Record: (RunRecord, SearchResultsFile)](schema: type[Record], path: Path) -> Record:
    """Load run.json or chosen.json of any format up to `FORMAT`, or raise `DataError`."""
    try:
        values = json.loads(get_committed_path(path).read_bytes())
        if values["format"] > FORMAT:
            raise DataError(
                f"format {values['format']} is newer than the supported format {FORMAT}; "
                "upgrade cofipoints to read it"
            )
        upgrade_format(values)
        return schema.from_values(values)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except ValueError, LookupError, TypeError, AttributeError:
        raise DataError(f"{path} is damaged, or was not written by cofipoints") from None
    except CofiError as error:
        raise DataError(f"{path}: {error}") from None


def load_search_results(path: Path) -> dict[str, SearchResult]:
    """Return the search results in `path` by row name; empty if the file does not exist."""
    return load_json(SearchResultsFile, path).choices if get_committed_path(path).exists() else {}


def serialize_json(record: RunRecord | SearchResultsFile) -> str:
    """Return the text of run.json or chosen.json."""
    return record.model_dump_json(indent=1) + "\n"


def load_trials(directory: Path) -> pd.DataFrame:
    """Return trials.csv with string columns; an empty table if the file does not exist."""
    path = get_committed_path(directory / TRIALS_FILE)
    if not path.exists():
        return pd.DataFrame(columns=TRIAL_COLUMNS)
    try:
        return pd.read_csv(path, dtype=str, keep_default_na=False)[TRIAL_COLUMNS]
    except ValueError, KeyError:
        raise DataError(
            f"{directory / TRIALS_FILE} is damaged; delete it and run `cofi tune`"
        ) from None


@dataclass
class Results:
    """The content of run.json and per-user.npz.

    Attributes:
        run: The metadata and the metric values.
        per_user: For each row, every user's `run.per_user_metric`, averaged over splits and seeds;
            for `ACTIVITY_KEY`, every user's mean history length.
    """

    run: RunRecord
    per_user: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Load the results of `directory`, or raise `DataError` if they are missing or damaged."""
        run_path, per_user_path = directory / RUN_FILE, directory / PER_USER_FILE
        if not get_committed_path(run_path).exists():
            raise DataError(
                f"{directory} is not a result directory of `cofi run`: it has no {RUN_FILE}"
            )
        run = load_json(RunRecord, run_path)
        try:
            with np.load(get_committed_path(per_user_path)) as arrays:
                per_user = dict(zip(arrays["names"].tolist(), arrays["values"], strict=True))
        except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
            raise DataError(f"{per_user_path} is missing or damaged") from None
        if missing_names := {ACTIVITY_KEY, *run.rows} - per_user.keys():
            raise DataError(
                f"{per_user_path} is damaged: it has no values for {min(missing_names)!r}"
            )
        if any(not row.figures.get(name) for row in run.rows.values() for name in run.metrics):
            raise DataError(f"{run_path} is damaged: a row does not have all of {run.metrics}")
        # After a kill, per-user.npz may have rows that run.json does not have.
        return cls(run, {name: per_user[name] for name in [ACTIVITY_KEY, *run.rows]})

    def serialize_files(self) -> dict[str, str | bytes]:
        """Return the content of the stored files by name, in the order of writing."""
        buffer = io.BytesIO()
        values = np.array(list(self.per_user.values()), np.float32)
        np.savez_compressed(buffer, names=list(self.per_user), values=values)
        return {PER_USER_FILE: buffer.getvalue(), RUN_FILE: serialize_json(self.run)}

    def tabulate_splits(self) -> pd.DataFrame:
        """Return all metric values. The column copy numbers (split, seed) in split-major order."""
        rows = [
            (self.run.dataset, name, metric, repetition, value)
            for name, row in self.run.rows.items()
            for metric in self.run.metrics
            for repetition, value in enumerate(row.figures[metric], 1)
        ]
        return pd.DataFrame(rows, columns=["dataset", "method", "metric", "copy", "value"])

    def summarize_metrics(self) -> pd.DataFrame:
        """Return the means and the sample standard deviations; the latter are NaN for one run."""
        groups = self.tabulate_splits().groupby(["dataset", "method", "metric"], sort=False)
        return groups["value"].agg(["mean", "std"]).reset_index()
