"""`fit`: trains one model on all of the data."""

import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import Field

from cofipoints.data.returns import apply_returns
from cofipoints.errors import DataError
from cofipoints.experiment.results.storage import format_params
from cofipoints.io.interaction_reader import Data, read
from cofipoints.models.base import Method, derive_training_seed, list_ignored_columns
from cofipoints.models.registry import DEFAULT_METHOD, find_method
from cofipoints.progress import SILENT, Watcher
from cofipoints.serving.fit_job import FitJob
from cofipoints.serving.holdout_evaluation import compute_holdout_scores
from cofipoints.serving.model import Model
from cofipoints.splitting.config import Seed
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.splitting.horizon import HorizonOption
from cofipoints.utils.system_limits import require_memory
from cofipoints.utils.validation import Settings

_MAX_AUTO_ASSESS_SECONDS = 10  # with assess=None, only a shorter fit is repeated on a hold-out


class _FitOptions(Settings):
    repeats: bool
    horizon: HorizonOption | None
    seed: Seed
    threads: int | None = Field(ge=1, le=256)
    assess: bool | None


def fit(
    data: Data,
    method: str | type[Method] = DEFAULT_METHOD,
    *,
    repeats: bool = False,
    horizon: str | timedelta | None = None,
    seed: int = 0,
    threads: int | None = None,
    assess: bool | None = False,
    watcher: Watcher = SILENT,
    **params: Any,
) -> Model:
    """Return a model trained on all of the data.

    Args:
        data: A path, a frame, a sparse user-item matrix, or the result of `read`. Call `read`
            first to give reader options such as `min_rating`.
        method: A name that `cofi methods` lists, `module:Class`, or a subclass of `Method`.
        repeats: Whether a user's positive items may be recommended to that user.
        horizon: What to predict, for data with timestamps: "next" for each user's next basket, a
            duration such as "30d" or a `timedelta` for that period after the end of the data, or
            "cutoff" for such a period with a duration derived from the data. The default is
            inferred from the data.
        seed: The seed of all random number generators.
        threads: The number of threads. The default is all usable cores, or 1 for a method whose
            results depend on the number of threads.
        assess: Whether to fit a second time with part of the data held out, for
            `Model.holdout_ndcg`. None does so if the first fit took under 10 s. The default
            method computes its hold-out score during training, and ignores this argument.
        watcher: Receives messages and progress. Without one, skipped rows are a `UserWarning`.
        **params: The method's parameters, which `cofi methods NAME` lists.

    Raises:
        CofiError: If the data, the method, a parameter or an option is invalid, if `horizon` is
            given for data without timestamps, if memory is insufficient, or if training diverges.
    """
    method_class = find_method(method, Path.cwd()) if isinstance(method, str) else method
    name = (
        method
        if isinstance(method, str)
        else f"{method_class.__module__}:{method_class.__qualname__}"
    )
    options = _FitOptions.from_values(
        {"repeats": repeats, "horizon": horizon, "seed": seed, "threads": threads, "assess": assess}
    )
    # Fails early if an extra is missing, and loads its BLAS before any thread limit is set.
    method_class.versions()
    method_params = method_class.Params.from_values(params, name)
    events = read(data, watcher=watcher)
    if events.returns:
        events = replace(
            apply_returns(events, events.returns),
            non_positive_pairs=events.non_positive_pairs,
            schema=events.schema,
        )
    if options.horizon is not None and events.pairs.times is None:
        raise DataError(
            f"horizon={options.horizon} needs timestamps, and the data has none; "
            "name their column with the reader option time"
        )
    method_params = method_class.resolve_params(method_params, events.pairs)
    model_count = 2 if options.assess and not method_class.has_holdout_score else 1
    require_memory(name, model_count * method_class.memory(method_params, events.pairs))
    job = FitJob(
        method_class,
        method_params,
        PredictionSetting(options.repeats, options.horizon),
        derive_training_seed(options.seed),
        options.threads,
    )

    if displayed_params := method_params.model_dump(mode="json", exclude_none=True):
        watcher.note(f"{name}: {format_params(displayed_params)}")
    if ignored_columns := list_ignored_columns(method_class, events.pairs):
        watcher.note(f"{name} ignores the {' and the '.join(ignored_columns)}")
    start_time = time.perf_counter()
    train = events.drop_unused_columns(times=True, repeats=options.repeats).pairs
    fitted_method, recommender = job.fit_model(train, f"Training {name}", watcher)
    notes, holdout_ndcg = fitted_method.get_notes(), fitted_method.get_holdout_ndcg()
    if not method_class.has_holdout_score and options.assess is not False:
        if options.assess or time.perf_counter() - start_time < _MAX_AUTO_ASSESS_SECONDS:
            holdout_ndcg, summary = compute_holdout_scores(job, name, train, watcher)
        else:
            summary = ["No hold-out score, since it requires a second fit; give --assess"]
        notes = [*notes, *summary]
    for note in notes:
        watcher.note(note)
    # With repeats, timestamps distinguish a history's new events from training events.
    training_events = events.drop_unused_columns(
        times=method_class.uses_times or options.repeats, repeats=options.repeats
    )
    return Model(
        name,
        method_params.model_dump(mode="json"),
        training_events,
        recommender,
        options.repeats,
        tuple(notes),
        options.horizon,
        holdout_ndcg,
    )
