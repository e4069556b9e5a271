"""Opens the lock, trial store and executor for each dataset of a config."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field, InstanceOf

from cofipoints.errors import ConfigError, DataError, MethodsFailedError, require_extra
from cofipoints.evaluation.config import NameList
from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.config.method_config import validate_selected_methods
from cofipoints.experiment.execution.executors import Executor, ThreadExecutor
from cofipoints.experiment.execution.experiment_context import ExperimentContext
from cofipoints.experiment.execution.phases import Phases
from cofipoints.experiment.execution.source_digest import compute_source_digest
from cofipoints.experiment.execution.split_loading import load_splits
from cofipoints.experiment.execution.trial_scheduler import TrialScheduler
from cofipoints.experiment.execution.trial_store import (
    find_store_directories,
    lock_directory,
    open_store,
    open_store_snapshot,
)
from cofipoints.progress import SILENT, Watcher
from cofipoints.splitting.split import ColdStartHoldout
from cofipoints.utils.file_writer import StrPath, Writer
from cofipoints.utils.system_limits import count_usable_cores
from cofipoints.utils.validation import Settings
lazy from cofipoints.experiment.execution.dask_executor import connect_to_cluster


class _RunOptions(Settings):
    out: Path | None = None
    methods: NameList | None = None
    jobs: int | None = Field(None, ge=1, le=1024)
    data_dir: Path | None = None
    cluster: str | None = None
    fresh: bool = False
    reuse: Path | None = None
    watcher: InstanceOf[Watcher] = SILENT


def get_result_directories(config: StrPath, out: StrPath | None) -> dict[Path, Experiment]:
    """Return the experiments of `config` by result directory. `out` is the value of `--out`."""
    root = _get_output_directory(config, out)
    return {root / name: experiment for name, experiment in load_experiments(config).items()}


def _get_output_directory(config: StrPath, out: StrPath | None) -> Path:
    return Path(out or Path("results", Path(config).stem))


class ExperimentRunner:
    """Runs the experiments of a config sequentially.

    Args:
        config: The path of a YAML file, or the name of a bundled config.
        options: The keyword arguments of `cofipoints.run`.
    """

    def __init__(self, config: StrPath, options: dict[str, Any]) -> None:
        compute_source_digest.cache_clear()  # a custom method may have changed since the last run
        self.options = _RunOptions.from_values(options)
        self.out = _get_output_directory(config, self.options.out)
        self.experiments = get_result_directories(config, self.options.out)
        self.has_dataset_list = (
            self.out not in self.experiments
        )  # whether the config's `data` is a list
        self.failures: dict[str, str] = {}
        self._reuse_directories = (
            find_store_directories(self.options.reuse) if self.options.reuse else []
        )
        inputs = [path for experiment in self.experiments.values() for path in experiment.inputs]
        self.writer = Writer(inputs)
        for experiment in self.experiments.values():
            spaces, baselines = experiment.select_methods(self.options.methods)
            try:
                validate_selected_methods(experiment.config, spaces, baselines)
            except ConfigError as error:
                raise ConfigError(f"{experiment.path}: {error}") from None
        for path in inputs:
            if (
                self.has_dataset_list and not path.exists()
            ):  # fail before training on the other datasets
                raise DataError(f"cannot read {path}: No such file or directory")

    def map_datasets[Result](
        self, function: Callable[[ExperimentContext], Result], is_dry_run: bool = False
    ) -> dict[Path, Result]:
        """Call `function` for each dataset, and return its values by result directory.

        A dry run (`is_dry_run`) neither locks the directory nor connects to the cluster.
        """
        results = {}
        for directory, experiment in self.experiments.items():
            with ExitStack() as stack:
                context = self._open_context(directory, experiment, stack, is_dry_run)
                results[directory] = function(context)
            suffix = f" on {directory.name}" if self.has_dataset_list else ""
            self.failures |= {name + suffix: error for name, error in context.failures.items()}
            del context  # frees the dataset before the next one is loaded
        return results

    def concatenate_tables(self, tables: dict[Path, pd.DataFrame]) -> pd.DataFrame:
        """Concatenate tables by result directory, with a column dataset if `data` is a list."""
        if not self.has_dataset_list:
            return tables[self.out]
        by_name = {self.experiments[directory].data.name: tables[directory] for directory in tables}
        return pd.concat(by_name, names=["dataset"]).reset_index(level=0).reset_index(drop=True)

    def raise_failures(self) -> None:
        """Raise `MethodsFailedError` if any row had no successful trial."""
        if self.failures:
            errors = "; ".join(f"{name}: {error}" for name, error in self.failures.items())
            raise MethodsFailedError(f"no trial succeeded for {errors}")

    def _open_context(
        self, directory: Path, experiment: Experiment, stack: ExitStack, is_dry_run: bool
    ) -> ExperimentContext:
        options, watcher, split_config = self.options, self.options.watcher, experiment.config.split
        spaces, baselines = experiment.select_methods(options.methods)
        if (
            "copies" in split_config.model_fields_set
            and split_config.copies > experiment.split_count
        ):
            watcher.note(
                f"split.copies={split_config.copies} is ignored, because this split is "
                "deterministic; for a standard deviation, set seed to a list"
            )
        splits = load_splits(experiment.data, experiment.splitter, options.data_dir, watcher)
        if experiment.external_baselines:
            splits = (replace(split, test=ColdStartHoldout(*split.test)) for split in splits)
        phases = Phases.from_splits(splits, experiment.config)
        watcher.note(f"In the test set of split 1, {phases.test.tasks[0].describe_cold_start()}")
        worker_count = options.jobs or count_usable_cores()
        executor: Executor = ThreadExecutor(worker_count)
        if options.cluster and not is_dry_run:
            require_extra("distributed", "cluster")
            executor, worker_count = (
                stack.enter_context(connect_to_cluster(options.cluster, watcher)),
                0,
            )
        if not is_dry_run:
            stack.enter_context(lock_directory(directory))
        store = stack.enter_context(open_store(directory, read_only=is_dry_run))
        scheduler = TrialScheduler(store, executor, watcher, options.fresh, worker_count)
        for reuse_directory in () if options.fresh else self._reuse_directories:
            if snapshot := open_store_snapshot(reuse_directory, stack):
                scheduler.reuse_stores.append(snapshot)
            else:
                watcher.note(f"The trial store of {reuse_directory} cannot be read, and is skipped")
        return ExperimentContext(
            experiment, spaces, baselines, phases, directory, scheduler, self.writer, watcher
        )
