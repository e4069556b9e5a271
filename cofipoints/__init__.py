"""Top-k recommendation from implicit feedback: fit a model, or run a whole experiment."""

# The imports are lazy, so that `cofi --help` does not load numba or pandas.
lazy from cofipoints.api.experiments import run, tune
lazy from cofipoints.api.fitting import fit
lazy from cofipoints.api.recommendations import evaluate, write_lists
lazy from cofipoints.api.reports import write_report
lazy from cofipoints.data.events import Events
lazy from cofipoints.data.pairs import Pairs
lazy from cofipoints.datasets.synthetic import timed_log
lazy from cofipoints.errors import (
    CofiError,
    ConfigError,
    DataError,
    MethodsFailedError,
    ModelFileError,
)
lazy from cofipoints.io.interaction_reader import read
lazy from cofipoints.models.base import Method
lazy from cofipoints.models.method_checks import check_method
lazy from cofipoints.progress import Watcher
lazy from cofipoints.ranking.factors import Factors
lazy from cofipoints.ranking.query import Query
lazy from cofipoints.ranking.ranker import Ranker, Scores
lazy from cofipoints.serving.model import Model, load
lazy from cofipoints.utils.validation import Settings

__all__ = [
    "CofiError",
    "ConfigError",
    "DataError",
    "Events",
    "Factors",
    "Method",
    "MethodsFailedError",
    "Model",
    "ModelFileError",
    "Pairs",
    "Query",
    "Ranker",
    "Scores",
    "Settings",
    "Watcher",
    "check_method",
    "evaluate",
    "fit",
    "load",
    "read",
    "run",
    "timed_log",
    "tune",
    "write_lists",
    "write_report",
]
