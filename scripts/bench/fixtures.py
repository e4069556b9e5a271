"""The datasets, the timer and the output functions that all parts share."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np

from cofipoints import Watcher
from cofipoints.datasets.registry import load_dataset_files
from cofipoints.datasets.synthetic import generate_interactions
from cofipoints.splitting.evaluation_task import EvaluationTask

USER_FRACTION = float(os.environ.get("BENCH_SHARE", 1))  # of each dataset
LARGE_DATASET = "synthetic 25M"
_CLUSTER_COUNT = 50
_OUTPUT_DIRECTORY = Path(__file__).parents[2] / "results" / "speed"


def generate_large_dataset(fraction=1.0):
    """Return 25 million pairs of 160,000 users and 60,000 items, or `fraction` of the users."""
    fraction *= USER_FRACTION**2
    return generate_interactions(
        max(int(160_000 * fraction), 50), 60_000, int(30_200_000 * fraction), _CLUSTER_COUNT
    )


def split_randomly(events, holdout_fraction):
    """Return the training events and the held-out events of a random split by pair."""
    is_held_out = np.random.default_rng(0).random(len(events)) < holdout_fraction
    return events.apply_mask(~is_held_out), events.apply_mask(is_held_out)


@cache
def load_split(name):
    """Return a dataset's training and test events: its published split, or else a random one."""
    if name == LARGE_DATASET:
        return split_randomly(generate_large_dataset(), 0.05)
    subsets = [
        events.apply_mask(events.pairs.users < USER_FRACTION * len(events.users))
        for events in load_dataset_files(name, None, False, Watcher())
    ]
    return tuple(subsets) if len(subsets) == 2 else split_randomly(subsets[0], 0.2)


def build_task(train, targets):
    """Return the evaluation task for the users who have training pairs."""
    return EvaluationTask.from_events(train, targets).drop_cold_users()


def time_call(function, *args, **kwargs):
    """Return the wall-clock seconds of a call, and its result."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start_time, result


def format_number(number):
    """Return a positive number with about three significant digits."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def save_result(file_name, content):
    """Write a file to results/speed, unless the datasets are subsampled."""
    if USER_FRACTION == 1:
        _OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        (_OUTPUT_DIRECTORY / file_name).write_bytes(content)
