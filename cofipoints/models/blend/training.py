"""Fits a blend: components on each hold-out, the reranker, and components on all pairs."""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from cofipoints.data.pairs import Pairs
from cofipoints.evaluation.evaluator import build_query
from cofipoints.evaluation.significance import SIGNIFICANCE_LEVEL, run_paired_t_test
from cofipoints.models.base import ProgressCallback
from cofipoints.models.blend.candidates import RETRIEVAL_SCORE_KEY
from cofipoints.models.blend.component import Components, FitContext
from cofipoints.models.blend.components import COMPONENT_CLASSES
from cofipoints.models.blend.components.factor_models import CofiComponent
from cofipoints.models.blend.hyperparameters import (
    BlendParams,
    ResolvedBlendConfig,
    resolve_config,
    round_to_two_digits,
)
from cofipoints.models.blend.ranker import BlendRanker
from cofipoints.models.blend.reranker import MlpReranker
from cofipoints.models.blend.reranker_training import (
    FOLD_COUNT,
    HoldoutFeatures,
    extract_holdout_features,
    fit_reranker_ensemble,
)
from cofipoints.models.blend.time_binning import BIN_COUNT, TimeBinning
from cofipoints.models.holdout_scores import compute_ndcg, format_holdout_scores
from cofipoints.models.sgd.cofi_points_ui import CofiPointsUI
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting
from cofipoints.splitting.internal_splits import InternalSplitter
from cofipoints.utils.parallel import map_in_threads

_REG_MULTIPLIERS = 0.5, 1.6  # alternatives to the default `reg`
_MAX_STEPS_FOR_REG_SEARCH = 1e8  # SGD steps of one fit; longer fits use the default
_REG_SEARCH_K = 50  # a large cutoff has a lower variance


class _ProgressAggregator:
    """Reports the mean progress of a known number of jobs."""

    def __init__(self, job_count: int, report_progress: ProgressCallback) -> None:
        self._job_count, self._report_progress = job_count, report_progress
        self._completed, self._lock = 0.0, threading.Lock()

    def create_callback(self) -> ProgressCallback:
        """Return the progress callback of one job."""
        job_completed = 0.0

        def report_job_progress(fraction: float) -> None:
            nonlocal job_completed
            with self._lock:
                self._completed += max(fraction - job_completed, 0) / self._job_count
                job_completed = max(fraction, job_completed)
                self._report_progress(min(self._completed, 1))

        return report_job_progress


class FittedBlend(NamedTuple):
    """The ranker, the summary of its fit, and the hold-out NDCG@10 by model name."""

    ranker: BlendRanker
    notes: list[str]
    holdout_ndcg: dict[str, float]


class BlendTrainer:
    """One fit of a blend. The result does not depend on `thread_count`."""

    def __init__(
        self,
        params: BlendParams,
        train: Pairs,
        prediction_setting: PredictionSetting,
        seed: int,
        thread_count: int,
        report_progress: ProgressCallback,
    ) -> None:
        self._train, self._repeats, self._seed = train, prediction_setting.repeats, seed
        self._thread_count, self._binning = thread_count, None
        splitter = InternalSplitter(train, prediction_setting, seed)
        self._splitter, self._tasks = splitter, list(splitter.generate_tasks())
        if (times := splitter.distribution) and splitter.horizon:
            bin_width = max((times.end - times.start) / BIN_COUNT, 1)
            self._binning = TimeBinning(bin_width, splitter.horizon.cutoff_weight)
        self.config = resolve_config(params, train)
        step_count = CofiPointsUI.get_iteration_count(self.config.cofi) * train.user_count
        searches_reg = (
            self._tasks and params.reg is None and step_count <= _MAX_STEPS_FOR_REG_SEARCH
        )
        self._reg_multipliers = _REG_MULTIPLIERS if searches_reg else ()
        job_count = 2 * (len(self._tasks) + 1) + len(self._reg_multipliers) + FOLD_COUNT
        self._progress = _ProgressAggregator(job_count, report_progress)

    def _fit_cofi(self, train: Pairs, config: ResolvedBlendConfig) -> FitContext:
        """Return a context with the first component, which takes about half of the time."""
        context = FitContext(
            train, config, self._repeats, self._binning, self._seed, self._thread_count
        )
        context.components[CofiComponent] = CofiComponent.fit(
            context, self._progress.create_callback()
        )
        return context

    def _search_reg(self, task: EvaluationTask) -> FitContext:
        """Replace the default `reg` if another is significantly better, and return that fit."""
        default, configs = self.config.cofi, [self.config]
        for multiplier in self._reg_multipliers:
            reg = round_to_two_digits(multiplier * (default.reg or 0))
            configs.append(
                self.config.model_copy(update={"cofi": default.model_copy(update={"reg": reg})})
            )
        contexts = map_in_threads(partial(self._fit_cofi, task.train), configs, self._thread_count)
        rankers = [context.components.get_component(CofiComponent).factors for context in contexts]
        ndcg = [
            compute_ndcg(task, ranker.rank_top_k(build_query(task), _REG_SEARCH_K).items)
            for ranker in rankers
        ]
        best = int(np.argmax(np.mean(ndcg, axis=1)))
        selected = best if run_paired_t_test(ndcg[best], ndcg[0]).p < SIGNIFICANCE_LEVEL else 0
        self.config = configs[selected]
        return contexts[selected]

    def fit_components(self) -> tuple[list[HoldoutFeatures], Components]:
        """Return the features of each hold-out, and the components fitted on all pairs."""
        prefitted_contexts = (
            {self._tasks[0].train: self._search_reg(self._tasks[0])}
            if self._reg_multipliers
            else {}
        )
        holdouts: dict[EvaluationTask, HoldoutFeatures] = {}
        final_components = Components()

        def fit_task(task: EvaluationTask | None) -> None:
            train, report_progress = (
                task.train if task else self._train,
                self._progress.create_callback(),
            )
            context = prefitted_contexts.pop(train, None) or self._fit_cofi(train, self.config)
            _fit_remaining_components(context, report_progress)
            if task is None:
                final_components.update(context.components)
            else:
                holdouts[task] = extract_holdout_features(
                    task,
                    context.components,
                    self.config.candidates,
                    self._thread_count,
                    partial(report_progress, 1),
                )

        map_in_threads(fit_task, [*self._tasks, None], self._thread_count)
        return [holdouts[task] for task in self._tasks], final_components

    def fit_blend(self) -> FittedBlend:
        """Fit both stages."""
        holdouts, components = self.fit_components()
        ensemble = fit_reranker_ensemble(
            holdouts, self._seed, self._thread_count, self._progress.create_callback
        )
        cofi, als = self.config.cofi, self.config.als
        notes = [
            f"Hyperparameters: CoFi-points(ui) with reg={cofi.reg:g} "
            f"learning_rate={cofi.learning_rate:g} iterations={cofi.iterations}; "
            f"iALS with reg={als.reg:g} confidence={als.confidence:g}"
        ]
        if ensemble is None:
            reranker, feature_keys, ndcg = MlpReranker.create_identity(2), [RETRIEVAL_SCORE_KEY], {}
            notes.append(
                f"Too few hold-out users for a reranker ({self._splitter}); "
                f"ranking by retrieval score{self._splitter.format_advice()}"
            )
        else:
            (reranker, blend_ndcg), feature_keys = ensemble, holdouts[0].feature_keys
            ndcg = {"cofi-blend": blend_ndcg} | {
                name: float(
                    np.concatenate([holdout.standalone_ndcg[name] for holdout in holdouts]).mean()
                )
                for name in holdouts[0].standalone_ndcg
            }
            query_count = sum(len(task.users) for task in self._tasks)
            counts = f"{len(holdouts)} hold-out{'s' * (len(holdouts) > 1)}, {query_count:,} queries"
            notes += format_holdout_scores(ndcg, f"{self._splitter}; {counts}")
        config = self.config.model_copy(update={"signals": feature_keys})
        return FittedBlend(BlendRanker(components, reranker, config), notes, ndcg)


def _fit_remaining_components(context: FitContext, report_progress: ProgressCallback) -> None:
    """Add the registered components that `context` lacks and that apply to its data."""

    def report_component_progress(index: int, fraction: float) -> None:
        report_progress((index + fraction) / len(COMPONENT_CLASSES))

    for index, component_class in enumerate(COMPONENT_CLASSES):
        if component_class not in context.components and (
            component := component_class.fit(context, partial(report_component_progress, index))
        ):
            context.components[component_class] = component
    report_progress(1)
