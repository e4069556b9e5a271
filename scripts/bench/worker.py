"""The worker process that times one library: `worker LIBRARY CORE_COUNT FILE_DESCRIPTOR`.

It runs in that library's environment, which may have Python 3.14, and imports no other library.
"""

import os
import signal
import sys
import time
from importlib import import_module
from multiprocessing.connection import Connection

import numpy as np
from scipy import sparse

K = 20
_MEASUREMENT_SECONDS, _MAX_REPETITIONS = 3, 7  # a job is repeated until either is reached
_INFERENCE_SECONDS = 1  # the approximate time spent on users outside the evaluated sample
_WARM_UP_MATRIX = sparse.csr_matrix(
    np.random.default_rng(0).random((300, 280)) < 0.1, dtype=np.float32
)


def measure_once(adapter, core_count, method, params, matrix, sampled_users, timeout):
    """Return the fit seconds, the inference seconds per user, and the sample's recommendations."""
    data = adapter.prepare_data(matrix)
    signal.alarm(timeout)  # SIGALRM terminates the process, even in native code
    start_time = time.perf_counter()
    recommend_items = adapter.fit_model(data, method, params, core_count)
    fit_seconds = time.perf_counter() - start_time
    signal.alarm(0)

    extra_users = np.setdiff1d(np.flatnonzero(np.diff(matrix.indptr)), sampled_users)
    start_time = time.perf_counter()
    recommendations, user_count = recommend_items(sampled_users, K), len(sampled_users)
    elapsed = time.perf_counter() - start_time
    extra_users = extra_users[: int(_INFERENCE_SECONDS * user_count / elapsed)]
    if len(extra_users):
        recommend_items(extra_users, K)
        user_count += len(extra_users)
    return fit_seconds, (time.perf_counter() - start_time) / user_count, recommendations


def serve_jobs(adapter, core_count, connection):
    """Reply to each job with the medians of `measure_once`, until `connection` is closed."""
    warmed_up = set()
    while True:
        try:
            method, params, *arguments = connection.recv()
        except EOFError:
            return
        # cofipoints compiles its kernels for each number of factors.
        if (variant := (method, params.get("factors"))) not in warmed_up:
            warm_up_params = params | {key: 1 for key in ("epochs", "iterations") if key in params}
            measure_once(
                adapter, core_count, method, warm_up_params, _WARM_UP_MATRIX, np.arange(60), 0
            )
            warmed_up.add(variant)
        measurements: list[tuple] = []
        deadline = time.perf_counter() + _MEASUREMENT_SECONDS
        while len(measurements) < _MAX_REPETITIONS and time.perf_counter() < deadline:
            measurements.append(measure_once(adapter, core_count, method, params, *arguments))
        fit_seconds, seconds_per_user, recommendations = zip(*measurements, strict=True)
        connection.send((np.median(fit_seconds), np.median(seconds_per_user), recommendations[-1]))


if __name__ == "__main__":
    library, core_count, descriptor = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:core_count])
    adapter = import_module(f"scripts.bench.tools.{library.lower()}")
    serve_jobs(adapter, core_count, Connection(descriptor))
