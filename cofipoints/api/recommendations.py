"""`evaluate` and `write_lists`: evaluates and writes tables of recommendations."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cofipoints.errors import ConfigError
from cofipoints.evaluation.config import MetricConfig
from cofipoints.evaluation.external_recommendations import evaluate_external
from cofipoints.evaluation.metrics import PAPER_METRICS
from cofipoints.io.interaction_reader import Data, read
from cofipoints.io.recommendation_reader import read_recommendations
from cofipoints.progress import SILENT, Watcher
from cofipoints.serving.holdout_evaluation import compute_metric_means
from cofipoints.serving.result_table import RECOMMENDATION_COLUMNS, SIMILAR_ITEM_COLUMNS
from cofipoints.serving.result_writer import encode_frame, write_result_file
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting
from cofipoints.splitting.split import validate_disjoint
from cofipoints.utils.file_writer import StrPath, Writer


def evaluate(
    lists: Data,
    train: Data,
    test: Data,
    k: int | Sequence[int] = 5,
    metrics: Sequence[str] = PAPER_METRICS,
    *,
    repeats: bool = False,
    watcher: Watcher = SILENT,
) -> dict[str, float]:
    """Return each metric's mean for any tool's recommendations, by names such as ndcg@5.

    Duplicate items, and without `repeats` a user's training items, are removed, and later items
    move up. An item that `train` lacks keeps its rank, and is a hit if it is a test item.

    Args:
        lists: The recommendations: a path or a frame with the columns user, item, and rank or
            score.
        train: The interactions that the tool was trained on, in any form that `read` takes.
        test: The held-out interactions. Their users and items need not be in `train`.
        k: One cutoff or several.
        metrics: The metric names. The default is precision, recall, f1, ndcg and one-call. auc is
            unavailable, since it requires the scores of all items.
        repeats: Whether a user's training items are kept, and may be hits.
        watcher: Receives messages about the inputs and about skipped rows.

    Raises:
        CofiError: If an input is unreadable, if the inputs have no IDs in common, or if `train`
            and `test` share a pair; with `repeats`, an event with the same user, item and time.
    """
    metric_names = MetricConfig.from_values({"k": k, "metrics": metrics}).metric_names
    timed = None if repeats else False  # only the overlap check uses timestamps
    train_events, test_events = (read(data, timed=timed, watcher=watcher) for data in (train, test))
    validate_disjoint(
        [("the training data", train_events), ("the test data", test_events)], repeats=repeats
    )
    task = EvaluationTask.build_unvalidated(train_events, test_events, PredictionSetting(repeats))
    recommendations = read_recommendations(lists, watcher=watcher)
    metric_values = evaluate_external(task, recommendations, metric_names, watcher)
    return compute_metric_means(metric_values, metric_names)


def write_lists(
    lists: pd.DataFrame, out: StrPath, *, raw: bool = False, watcher: Watcher = SILENT
) -> None:
    """Write recommendations or similar items to a file atomically, as `--out` does.

    An existing file is replaced only if it has the same first four columns, and no column other
    than `because` that `lists` lacks.

    Args:
        lists: The result of `Model.recommend` or `Model.similar`.
        out: The output path: .parquet or .pq for Parquet, and .csv, .txt or no extension for CSV.
        raw: Whether to omit, in CSV, the apostrophe that is put before text which a spreadsheet
            would evaluate as a formula.
        watcher: Is told if any value was escaped.

    Raises:
        CofiError: If `out` has another extension, is not writable, or must not be replaced.
    """
    if not isinstance(lists, pd.DataFrame):
        raise ConfigError(f"lists: should be a pandas DataFrame, not {type(lists).__name__}")
    columns = SIMILAR_ITEM_COLUMNS if "similar" in lists.columns[:4] else RECOMMENDATION_COLUMNS
    write_result_file(Writer(), Path(out), columns, [encode_frame(lists)], raw, watcher)
