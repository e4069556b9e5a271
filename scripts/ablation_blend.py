"""Ablates the blend's components on development splits, and writes results/ablation/blend.md.

Each row removes one component's features from the reranker; the retrieval score keeps its terms.
No test pair is used.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import cofipoints
from cofipoints.datasets.registry import get_data_directory
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.execution.split_loading import load_splits
from cofipoints.models.blend import reranker
from cofipoints.models.blend.components import COMPONENT_CLASSES
from cofipoints.models.blend.hyperparameters import BlendParams
from cofipoints.models.blend.reranker_training import (
    extract_holdout_features,
    fit_reranker_ensemble,
    rerank_candidates,
)
from cofipoints.models.blend.training import BlendTrainer
from cofipoints.models.holdout_scores import compute_ndcg
from cofipoints.report.table import ReportTable, render_markdown
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.evaluation_task import EvaluationTask
from cofipoints.splitting.splitter import Splitter
from cofipoints.utils.parallel import limit_blas_threads
from cofipoints.utils.system_limits import count_usable_cores

OUTPUT_PATH = Path(__file__).parents[1] / "results" / "ablation" / "blend.md"
K, MAX_USERS = 20, 10_000
EPOCH_COUNT = 3  # of the reranker, so that the script takes minutes


def build_random_task(name):
    """Hold out a fifth of the first split's non-test pairs, of at most `MAX_USERS` users."""
    dataset, splitter = load_experiments(name)[""].data, Splitter(SplitConfig(), refit=True)
    pool = next(load_splits(dataset, splitter, None, cofipoints.Watcher())).test.train
    rng = np.random.default_rng(0)
    is_held_out = rng.random(len(pool)) < 0.2
    is_evaluated = (rng.permutation(len(pool.users)) < MAX_USERS)[pool.pairs.users]
    train, targets = pool.apply_mask(~is_held_out), pool.apply_mask(is_held_out & is_evaluated)
    return EvaluationTask.from_events(train, targets).drop_cold_users()


def build_validation_task(path, split, repeats, **reader_options):
    events = cofipoints.read(
        get_data_directory() / path, timed=True, watcher=cofipoints.Watcher(), **reader_options
    )
    holdout = next(Splitter(SplitConfig(**split), repeats).generate_splits(events)).valid
    return holdout.build_task(repeats=repeats, skips_cold_users=True)


def ablate_components(task):
    """Return the blend's NDCG, and the relative change of each variant, by row label."""
    thread_count = count_usable_cores()
    trainer = BlendTrainer(
        BlendParams(), task.train, task.prediction_setting, 0, thread_count, lambda _: None
    )
    holdouts, components = trainer.fit_components()
    final = extract_holdout_features(
        task, components, trainer.config.candidates, thread_count, lambda: None
    )

    def evaluate_without(keys):
        is_kept = [key not in keys for key in final.feature_keys] + [True]
        reduced = [
            holdout._replace(inputs=[inputs[is_kept] for inputs in holdout.inputs])
            for holdout in holdouts
        ]
        model, _ = fit_reranker_ensemble(reduced, 0, thread_count, lambda: lambda _: None)
        queries = zip(final.inputs, final.candidates, strict=True)
        top_items = [
            rerank_candidates(model, inputs[is_kept], items, K) for inputs, items in queries
        ]
        return compute_ndcg(task, np.array(top_items)).mean()

    variants = {"Retrieval score alone": compute_ndcg(task, final.candidates[:, :K]).mean()}
    for component in filter(components.__contains__, COMPONENT_CLASSES):
        variants[f"Without {component.__name__}"] = evaluate_without(component.feature_keys)
    full = evaluate_without(())
    return {f"NDCG@{K}": f"{full:.4f}"} | {
        label: f"{ndcg / full - 1:+.1%}" for label, ndcg in variants.items()
    }


def main():
    reranker.EPOCH_COUNT = EPOCH_COUNT
    tasks = {
        "ML100K": build_random_task("ml100k"),
        "Gowalla": build_random_task("gowalla"),
        "ML100K, second-last rating": build_validation_task(
            "ml100k/u.data", {"by": "time", "test": "leave-one-out"}, repeats=False
        ),
        "Online Retail, June 2011": build_validation_task(
            "online-retail/online-retail.csv.gz",
            {"at": "2011-07-01", "horizon": "30d"},
            repeats=True,
            skip_missing=True,
        ),
    }
    with limit_blas_threads(1):
        columns = pd.DataFrame({name: ablate_components(task) for name, task in tasks.items()})
    rows = columns.fillna("").reset_index().to_numpy().tolist()
    table = ReportTable("cofi-blend on development splits", ["Variant", *tasks], rows)
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    OUTPUT_PATH.write_text(render_markdown([table]))


if __name__ == "__main__":
    main()
