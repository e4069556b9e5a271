"""Times each library in a separate process, and evaluates all of them with the same code."""

import os
import platform
import re
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cofipoints.evaluation.evaluator import evaluate_top_k
from cofipoints.utils.system_limits import count_usable_cores
from scripts.bench.fixtures import USER_FRACTION
from scripts.bench.worker import K

COFIPOINTS = "cofipoints"
COMPARED_LIBRARIES = ["implicit", "Cornac", "LensKit"]
_INTERPRETER_VARIABLES = {"implicit": "IMPLICIT_PYTHON", "LensKit": "LENSKIT_PYTHON"}
INTERPRETERS = dict.fromkeys([COFIPOINTS, "Cornac", "SciPy"], sys.executable) | {
    library: os.environ[variable]
    for library, variable in _INTERPRETER_VARIABLES.items()
    if variable in os.environ
}

_THREAD_VARIABLES = [
    *(f"{prefix}_NUM_THREADS" for prefix in ("OMP", "OPENBLAS", "MKL", "LK")),
    "LK_NUM_BACKEND_THREADS",
]
_workers: dict[tuple[str, int], tuple] = {}  # (process, connection) by (library, core count)


class MethodSpec(NamedTuple):
    """A library's method and its parameters, under the names that the library uses."""

    library: str
    method: str
    params: dict


class Measurement(NamedTuple):
    """The fit time, the inference time and the NDCG@20 of one method."""

    fit_seconds: float
    seconds_per_user: float
    ndcg: float


def describe_machine():
    """Return a description of the CPU and the version of each library."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    cpu = ", ".join(re.findall(r"^((?:model name|cpu family)\s*: .*)", cpu_info, re.M)[1::-1])
    cpu = re.sub(r"model name\s*: |cpu |\s*:", "", cpu)
    avx512 = "with AVX-512" if "avx512f" in cpu_info else "without AVX-512"
    script = "import importlib.metadata as m, sys; print(sys.argv[1], m.version(sys.argv[1]))"
    versions = [
        subprocess.check_output([interpreter, "-c", script, library], text=True).strip()
        for library, interpreter in INTERPRETERS.items()
    ]
    text = f"{count_usable_cores()} cores of {cpu}, {avx512}. "
    text += f"Python {platform.python_version()}, {', '.join(versions)}."
    for library, variable in _INTERPRETER_VARIABLES.items():
        if library not in INTERPRETERS:
            text += f" {library} is skipped, since {variable} is not set."
    if USER_FRACTION < 1:
        text += " The datasets are subsampled, so these results are not representative."
    return text


def _start_worker(library, core_count):
    parent_connection, child_connection = Pipe()
    with child_connection:
        descriptor = child_connection.fileno()
        arguments = library, str(core_count), str(descriptor)
        process = subprocess.Popen(
            [INTERPRETERS[library], "-m", "scripts.bench.worker", *arguments],
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(core_count)),
            stdout=sys.stderr,
            pass_fds=[descriptor],
        )
    return process, parent_connection


def measure_method(spec, task, core_count, sample_size, timeout=0):
    """Fit a method, and evaluate its recommendations for evenly spaced users of `task`.

    Args:
        spec: The `MethodSpec` to fit.
        task: An `EvaluationTask` without cold-start users.
        core_count: The number of cores that the library may use.
        sample_size: The number of users to evaluate.
        timeout: The limit on the fit time in whole seconds, or 0 for no limit.

    Returns:
        A `Measurement`, or None if the fit timed out.
    """
    key = spec.library, core_count
    if key not in _workers:
        _workers[key] = _start_worker(*key)
    process, connection = _workers[key]
    rows = np.unique(np.linspace(0, len(task.users) - 1, sample_size).astype(int))
    try:
        connection.send((spec.method, spec.params, task.train.matrix, task.users[rows], timeout))
        fit_seconds, seconds_per_user, recommendations = connection.recv()
    except EOFError, ConnectionError:
        del _workers[key]
        if process.wait() == -signal.SIGALRM:
            return None
        raise RuntimeError(f"{spec} failed with exit status {process.returncode}") from None
    top_items = np.full((len(task.users), K), -1, np.int32)
    for row, items in zip(rows, recommendations, strict=False):
        top_items[row, : len(items)] = items
    metric = f"ndcg@{K}"
    ndcg = evaluate_top_k(task, top_items, [metric])[metric][rows].mean()
    return Measurement(fit_seconds, seconds_per_user, ndcg)
