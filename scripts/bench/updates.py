"""The time per SGD update of BPR, compared with other libraries and with memory access alone."""

from itertools import product

from numpy import float32

from cofipoints.kernels.aligned_matrix import create_aligned_matrix
from cofipoints.kernels.jit import kernel
from cofipoints.kernels.sampling import (
    BLOCK_SIZE,
    create_sample_buffer,
    sample_negatives,
    sample_positives,
    sample_users,
)
from cofipoints.kernels.simd import load_row, store_row
from cofipoints.report.table import ReportTable
from scripts.bench.common_methods import build_bpr_specs, measure_libraries
from scripts.bench.fixtures import USER_FRACTION, build_task, load_split, time_call
from scripts.bench.timed_runs import COFIPOINTS, INTERPRETERS

_EPOCHS = {"ml100k": 100, "ml1m-m1": 15, "gowalla": 25}  # to reach the other libraries' accuracy
_MEMORY_BLOCK_COUNT = round(20_000 * USER_FRACTION)


@kernel
def _access_rows(U, V, graph, samples, block_count):
    """Sample BPR triples, and only load and store the three factor rows of each."""
    for block in range(block_count):
        sample_users(samples, graph, block)
        sample_positives(samples, graph, samples.items)
        sample_negatives(samples, graph, samples.unobserved)
        for step in range(BLOCK_SIZE):
            user, positive = samples.users[step], samples.items.indices[0, step]
            negative = samples.unobserved.indices[0, step]
            store_row(U, user, load_row(U, user) + float32(1))
            store_row(V, positive, load_row(V, positive) + float32(1))
            store_row(V, negative, load_row(V, negative) + float32(1))


def _measure_memory_access(train, factors):
    """Return the nanoseconds per step of `_access_rows`, as the minimum of three runs."""
    arguments = (
        *(create_aligned_matrix(row_count, factors + 2) for row_count in train.shape),
        train.graph,
        create_sample_buffer(0),
    )
    seconds = min(time_call(_access_rows, *arguments, _MEMORY_BLOCK_COUNT)[0] for _ in range(3))
    return 1e9 * seconds / (_MEMORY_BLOCK_COUNT * BLOCK_SIZE)


def _measure_row(dataset, factors):
    task, epochs = build_task(*load_split(dataset)), _EPOCHS[dataset]
    specs = [
        spec for spec in build_bpr_specs(task.train, factors, epochs) if spec.library != "LensKit"
    ]
    results = measure_libraries(specs, task, core_count=1, timeout=0).values()
    nanoseconds = [1e9 * result.fit_seconds / (epochs * len(task.train)) for result in results]
    cells = [
        f"{ns:.1f} ({result.ndcg:.3f})" for ns, result in zip(nanoseconds, results, strict=True)
    ]
    speedup = min(nanoseconds[1:]) / nanoseconds[0]
    memory_nanoseconds = _measure_memory_access(task.train, factors)
    return [dataset, str(factors), *cells, f"{speedup:.1f}", f"{memory_nanoseconds:.1f}"]


def benchmark_updates():
    """Yield one table, from the times of complete fits. A skipped sample counts as an update."""
    rows = [_measure_row(*arguments) for arguments in product(_EPOCHS, [20, 64, 128])]
    libraries = [library for library in ("implicit", "Cornac") if library in INTERPRETERS]
    header = ["Dataset", "Factors", COFIPOINTS, *libraries, "Speedup", "Memory access"]
    note = (
        "Memory access is a loop that samples the same triples, and loads and stores their three "
        "factor rows once, without computing scores or gradients."
    )
    yield ReportTable("BPR on one core: nanoseconds per update (and NDCG@20)", header, rows, [note])
