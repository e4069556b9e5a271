"""Grid, random and TPE sampling of hyperparameters. The latter two use Optuna."""

import warnings
from collections.abc import Generator
from dataclasses import replace
from itertools import batched

lazy import optuna

from cofipoints.errors import require_extra
from cofipoints.experiment.config.schema import Config
from cofipoints.experiment.config.search_space import Hyperparameters, SearchSpace

# Yields one batch of hyperparameters for each round, and receives their validation scores.
type Sampler = Generator[list[Hyperparameters], list[float]]

_TPE_BATCH_SIZE = 4  # constant, so that the samples do not depend on the number of workers
# Explicit, because Optuna's defaults differ between its versions.
_TPE_OPTIONS = {
    "n_startup_trials": 10,
    "n_ei_candidates": 24,
    "multivariate": True,
    "constant_liar": True,
}


def create_sampler(space: SearchSpace, config: Config) -> Sampler:
    """Yield the batch of each search round. The caller sends back its validation scores."""
    batch_sizes = compute_batch_sizes(space, config)
    if space.patience and space.method.schedule and space.checkpoints:
        # Early stopping evaluates the other checkpoints during the longest run.
        last_checkpoint: list[object] = [space.checkpoints[-1]]
        space = replace(space, domains=space.domains | {space.method.schedule: last_checkpoint})
    if batch_sizes:
        yield from _sample_with_optuna(space, config, batch_sizes)
    else:
        yield space.build_grid()


def compute_batch_sizes(space: SearchSpace, config: Config) -> list[int]:
    """Return the number of samples in each round; empty if the whole grid is evaluated."""
    kind, sample_count = config.search.kind, config.search.trials
    if kind == "grid" or space.size <= sample_count * max(1, len(space.checkpoints)):
        return []
    batch_size = _TPE_BATCH_SIZE if kind == "tpe" else sample_count
    return [min(batch_size, sample_count - start) for start in range(0, sample_count, batch_size)]


def _create_optuna_study(config: Config) -> optuna.Study:
    library, seed = require_extra("optuna", "search"), config.seed[0] % 2**32
    library.logging.set_verbosity(library.logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=library.exceptions.ExperimentalWarning):
        if config.search.kind == "tpe":
            sampler = library.samplers.TPESampler(seed=seed, **_TPE_OPTIONS)
        else:
            sampler = library.samplers.RandomSampler(seed=seed)
    return library.create_study(direction="maximize", sampler=sampler)


def _suggest_value(trial: optuna.Trial, space: SearchSpace, key: str) -> object:
    domain = space.domains[key]
    if isinstance(domain, list):
        return domain[trial.suggest_categorical(key, range(len(domain)))]
    if isinstance(getattr(space.method.Params.from_values({key: domain.low}), key), int):
        return trial.suggest_int(key, int(domain.low), int(domain.high), log=domain.log)
    return float(f"{trial.suggest_float(key, domain.low, domain.high, log=domain.log):.6g}")


def _sample_with_optuna(space: SearchSpace, config: Config, batch_sizes: list[int]) -> Sampler:
    """Yield each sample at every checkpoint, and report its best score to Optuna."""
    study, schedule = _create_optuna_study(config), space.method.schedule or ""
    checkpoints: list[Hyperparameters] = [{schedule: count} for count in space.checkpoints] or [{}]
    for batch_size in batch_sizes:
        trials = [study.ask() for _ in range(batch_size)]
        samples = [
            {key: _suggest_value(trial, space, key) for key in space.domains if key != schedule}
            for trial in trials
        ]
        scores = yield [sample | checkpoint for sample in samples for checkpoint in checkpoints]
        for trial, trial_scores in zip(
            trials, batched(scores, len(checkpoints), strict=True), strict=True
        ):
            study.tell(trial, max(0, *trial_scores))
