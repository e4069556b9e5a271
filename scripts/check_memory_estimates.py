"""Compares each method's memory estimate with its measured peak. Linux only.

    python scripts/check_memory_estimates.py [METHOD]... [--data NAME]...

The peak is the increase in resident memory of a new process that already holds the data, while it
loads the method's compiled code, trains briefly and ranks. The exit code is 1 unless every estimate
is 1 to 2 times the peak.
"""

import argparse
import multiprocessing
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from cofipoints.data.event_columns import EventColumns
from cofipoints.datasets.registry import load_named_dataset
from cofipoints.datasets.synthetic import generate_demo
from cofipoints.errors import CofiError
from cofipoints.models.registry import BUILT_IN_METHODS, find_method
from cofipoints.progress import Watcher
from cofipoints.ranking.query import Query
from cofipoints.splitting.evaluation_task import PredictionSetting
from cofipoints.utils.parallel import limit_blas_threads

RANKED_USER_COUNT = 1024  # ranking uses smaller batches, so more users do not raise the peak


def read_resident_bytes(field):
    """Return the current (VmRSS) or peak (VmHWM) resident memory of this process."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def add_random_timestamps(pairs):
    times = np.random.default_rng(0).integers(10**16, size=len(pairs))
    return replace(pairs, event_columns=EventColumns(np.arange(len(pairs) + 1), times))


def measure_memory(name, pairs):
    """Return the estimated and the measured peak memory of the method `name`, in bytes."""
    method = find_method(name)
    pairs = add_random_timestamps(pairs) if method.uses_times else pairs
    params = method.resolve_params(method.Params(), pairs)
    users = np.arange(min(RANKED_USER_COUNT, pairs.user_count))
    query = Query.from_training(pairs).select_rows(users)
    pairs.contains_pairs(query.users, query.users)  # initializes numba, which all methods use
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    initial_bytes = read_resident_bytes("VmRSS")
    method.versions()
    with limit_blas_threads(1):
        model = method.create_untrained(params, pairs, PredictionSetting(), seed=0)
        model.advance(max(1, method.get_iteration_count(params) // 100), lambda _: None)
        model.build_recommender().rank_top_k(query, 10)
    peak = read_resident_bytes("VmHWM") - initial_bytes
    return method.memory(params, pairs), peak


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("methods", nargs="*", default=BUILT_IN_METHODS)
    parser.add_argument("--data", action="append")
    options = parser.parse_args()
    names = options.data or ["ml1m", "gowalla"]
    datasets = {name: load_named_dataset(name, None, False, Watcher()).pairs for name in names}
    are_estimates_valid = True
    print(f"{'method':16}{'data':10}{'estimate, MB':>14}{'peak, MB':>10}{'ratio':>7}")
    for method in options.methods:
        try:
            measure_memory(method, generate_demo().pairs)  # fills the compilation cache
        except CofiError as error:
            print(f"{method:16}{error}")
            continue
        for name, pairs in datasets.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                estimate, peak = pool.apply(measure_memory, (method, pairs))
            are_estimates_valid &= peak <= estimate <= 2 * peak
            columns = f"{estimate / 1e6:14,.1f}{peak / 1e6:10,.1f}{estimate / peak:7.2f}"
            print(f"{method:16}{name:10}{columns}", flush=True)
    return 0 if are_estimates_valid else 1


if __name__ == "__main__":
    sys.exit(main())
