"""Ablates CoFi-points(ui) on development splits, and writes results/ablation/cofi-points-ui.md.

One validation pair for each user is too noisy for differences of 1%. So this pools a split's
training and validation pairs, and holds out a fifth of them. No test pair is used.
"""

from pathlib import Path

import numpy as np

import cofipoints
from cofipoints.experiment.config.loading import load_experiments
from cofipoints.experiment.execution.split_loading import load_splits
from cofipoints.report.table import ReportTable, render_markdown
from cofipoints.utils.parallel import map_in_threads
from cofipoints.utils.system_limits import count_usable_cores

OUTPUT_PATH = Path(__file__).parents[1] / "results" / "ablation" / "cofi-points-ui.md"
SPLIT_COUNTS = {"ml100k": 3, "ml1m": 1, "usertag": 1, "netflix5k5k": 1}
VARIANTS = {
    "The defaults": {},
    "Item-sets only (mix = 0)": {"mix": 0},
    "User-sets only (mix = 1)": {"mix": 1},
    "No averaging": {"averaged": False},
    "No activity weight": {"activity": 0},
    "No history term": {"history": 0},
    "20 factors": {"factors": 20},
}


def generate_development_splits(name):
    experiment = load_experiments(name)[""]
    splits = load_splits(experiment.data, experiment.splitter, None, cofipoints.Watcher())
    for seed, split in zip(range(SPLIT_COUNTS[name]), splits, strict=False):
        pool = cofipoints.Events.from_parts(split.valid.train, split.valid.targets)
        is_held_out = np.random.default_rng(seed).random(len(pool)) < 0.2
        yield pool.apply_mask(~is_held_out), pool.apply_mask(is_held_out)


def compute_mean_ndcg(splits, params):
    return np.mean(
        [
            cofipoints.fit(train, "cofi-points-ui", **params).evaluate(targets, 50, ["ndcg"])[
                "ndcg@50"
            ]
            for train, targets in splits
        ]
    )


def main():
    datasets = [list(generate_development_splits(name)) for name in SPLIT_COUNTS]

    def build_row(label):
        return [
            label,
            *(f"{compute_mean_ndcg(splits, VARIANTS[label]):.4f}" for splits in datasets),
        ]

    rows = map_in_threads(build_row, list(VARIANTS), count_usable_cores())
    table = ReportTable("NDCG@50 on development splits", ["Variant", *SPLIT_COUNTS], rows)
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    OUTPUT_PATH.write_text(render_markdown([table]))


if __name__ == "__main__":
    main()
