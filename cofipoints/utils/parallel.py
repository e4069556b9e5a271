"""Interruptible thread pools, and limits on the threads of BLAS and OpenMP."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue

from threadpoolctl import LibController, OpenBLASController, get_cached_controller

_POLL_INTERVAL_SECONDS = 0.1  # on Windows, Ctrl-C does not interrupt a blocking wait


def iterate_completed[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], threads: int
) -> Generator[tuple[int, Result]]:
    """Yield the index and the result of each job as it completes. Jobs start in order.

    After an exception or Ctrl-C, no further job starts and running jobs are not joined. The workers
    are daemon threads, so they do not block interpreter exit either.
    """
    pending: SimpleQueue[int] = SimpleQueue()
    completed: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()
    stopped = threading.Event()

    def run_worker() -> None:
        with suppress(Empty):
            while not stopped.is_set():
                index = pending.get_nowait()
                try:
                    completed.put((index, function(jobs[index])))
                except BaseException as error:
                    stopped.set()
                    completed.put(error)

    def wait_for_result() -> tuple[int, Result] | BaseException:
        while True:
            with suppress(Empty):
                return completed.get(timeout=_POLL_INTERVAL_SECONDS)

    for index in range(len(jobs)):
        pending.put(index)
    try:
        for _ in range(min(threads, len(jobs))):
            threading.Thread(target=run_worker, daemon=True).start()
        for _ in jobs:
            if isinstance(outcome := wait_for_result(), BaseException):
                raise outcome
            yield outcome
    finally:
        stopped.set()


def map_in_threads[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], threads: int
) -> list[Result]:
    """Return `function(job)` for each job, in order. After an exception, no further job starts."""
    if min(threads, len(jobs)) <= 1:
        return [function(job) for job in jobs]
    with closing(iterate_completed(limit_blas_threads(1)(function), jobs, threads)) as completed:
        results = dict(completed)
    return [results[index] for index in range(len(jobs))]


def run_interruptibly[Result](function: Callable[[], Result]) -> Result:
    """Return `function()`, run in another thread so that a native call does not delay Ctrl-C.

    The native call must release the GIL. After Ctrl-C, `function` runs on until it returns.
    """
    ((_, result),) = iterate_completed(lambda job: job(), [function], threads=1)
    return result


class _SharedPools:
    """Applies the lowest limit that any thread currently requests to the process-wide pools."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[tuple[int, int]] = []  # (thread ID, limit), innermost first
        self._original: dict[str, tuple[LibController, int]] = {}

    @contextmanager
    def limit_threads(self, pools: list[LibController], thread_count: int) -> Iterator[None]:
        request = threading.get_ident(), thread_count
        with self._lock:
            for pool in pools:
                self._original.setdefault(pool.filepath, (pool, pool.num_threads))
            self._requests.insert(0, request)
            self._apply_limits()
        try:
            yield
        finally:
            with self._lock:
                self._requests.remove(request)
                self._apply_limits()

    def _apply_limits(self) -> None:
        limit_by_thread = dict(reversed(self._requests))
        # threadpoolctl ignores every thread but the first that set a limit, until that is cleared.
        OpenBLASController.clear_controlling_thread(force=True)
        for pool, original_count in self._original.values():
            pool.set_num_threads(min(limit_by_thread.values(), default=original_count))
        OpenBLASController.clear_controlling_thread()
        if not self._requests:
            self._original.clear()


_SHARED_POOLS = _SharedPools()


def _is_per_thread(pool: LibController) -> bool:
    if pool.internal_api == "openblas":
        return bool(pool.threading_layer == "openmp")
    return pool.internal_api in ("openmp", "mkl")


@contextmanager
def limit_blas_threads(thread_count: int) -> Iterator[None]:
    """Limit the threads of the loaded BLAS and OpenMP libraries, and restore the limits on exit.

    Enter it in the worker thread, because the OpenMP limit is thread-local. The OpenBLAS limit is
    process-wide: while several threads request limits, the lowest applies.
    """
    pools = get_cached_controller().lib_controllers
    thread_local_pools = [(pool, pool.num_threads) for pool in pools if _is_per_thread(pool)]
    with _SHARED_POOLS.limit_threads(
        [pool for pool in pools if not _is_per_thread(pool)], thread_count
    ):
        try:
            for pool, _ in thread_local_pools:
                pool.set_num_threads(thread_count)
            yield
        finally:
            for pool, original_count in reversed(thread_local_pools):
                pool.set_num_threads(original_count)
