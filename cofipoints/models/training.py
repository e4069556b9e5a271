"""The training loop that `fit`, experiments, the blend and `check_method` share."""

from collections.abc import Iterator, Sequence

from cofipoints.data.pairs import Pairs
from cofipoints.models.base import Method, ProgressCallback
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.utils.validation import Settings


def train_to_checkpoints(
    model: Method, checkpoints: Sequence[int], report_progress: ProgressCallback
) -> Iterator[int]:
    """Train a model in place, and yield each checkpoint when training has reached it.

    Args:
        model: An untrained model.
        checkpoints: Ascending values of its `schedule` parameter.
        report_progress: Receives the completed fraction, and may raise to cancel.
    """
    for checkpoint in checkpoints:
        model.advance(checkpoint, lambda completed: report_progress(completed / checkpoints[-1]))
        yield checkpoint


def train_method[M: Method](
    method: type[M],
    params: Settings,
    train: Pairs,
    prediction_setting: PredictionSetting = PredictionSetting(),
    seed: int = 0,
    thread_count: int = 1,
    report_progress: ProgressCallback = lambda _: None,
) -> M:
    """Return a model that is trained for its full iteration count."""
    model = method.create_untrained(params, train, prediction_setting, seed, thread_count)
    next(train_to_checkpoints(model, [model.get_iteration_count(model.params)], report_progress))
    return model
