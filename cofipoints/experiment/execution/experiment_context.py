"""The state that the search and the test evaluation of one experiment share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cofipoints.experiment.config.experiment import Experiment
from cofipoints.experiment.config.method_config import ExternalBaseline
from cofipoints.experiment.config.search_space import SearchSpace
from cofipoints.experiment.execution.phases import Phases
from cofipoints.experiment.execution.trial import TrialResult
from cofipoints.experiment.execution.trial_scheduler import TrialScheduler
from cofipoints.progress import Watcher
from cofipoints.utils.file_writer import Writer


@dataclass
class ExperimentContext:
    """The state of a running experiment.

    Attributes:
        experiment: The resolved config for one dataset.
        spaces: The search spaces that `--methods` selects.
        external_baselines: The external baselines that `--methods` selects.
        phases: The validation and test tasks.
        directory: The result directory.
        scheduler: Runs trials, or loads their cached results.
        writer: Protects the input files from being overwritten.
        watcher: Receives messages and progress.
        failures: The error message of each row with no successful trial, by row name.
    """

    experiment: Experiment
    spaces: list[SearchSpace]
    external_baselines: list[ExternalBaseline]
    phases: Phases
    directory: Path
    scheduler: TrialScheduler
    writer: Writer
    watcher: Watcher
    failures: dict[str, str] = field(default_factory=dict)

    def record_failure(self, space: SearchSpace, results: Iterable[TrialResult]) -> None:
        """Record the first error in `results` as the failure of the row of `space`."""
        self.failures[space.name] = next(result.error for result in results if result.error)
