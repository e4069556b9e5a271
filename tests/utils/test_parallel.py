"""Thread pools, and the limits on BLAS and OpenMP threads."""

import threading

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from cofipoints.utils.parallel import limit_blas_threads, map_in_threads, run_interruptibly


@pytest.fixture
def get_thread_counts():
    """A getter of the calling thread's BLAS and OpenMP thread counts, which start at 3."""
    pytest.importorskip("sklearn.cluster")  # it loads OpenMP
    pools = ThreadpoolController().lib_controllers
    with threadpool_limits(3):
        yield lambda: {pool.num_threads for pool in pools}


def test_limit_blas_threads_nests_in_worker_thread(get_thread_counts):
    def run_job():
        with limit_blas_threads(1):
            with limit_blas_threads(2):
                inner = get_thread_counts()
            return inner, get_thread_counts()

    assert run_interruptibly(run_job) == ({2}, {1})
    assert map_in_threads(lambda _: get_thread_counts(), range(2), threads=2) == [{1}, {1}]
    assert get_thread_counts() == {3}


def test_limit_blas_threads_applies_until_last_overlapping_context_exits(get_thread_counts):
    entered, first_exited, actual = threading.Event(), threading.Event(), []

    def limit_in_second_thread():
        with limit_blas_threads(1):
            entered.set()
            first_exited.wait()
            actual.append(get_thread_counts())

    with limit_blas_threads(1):
        (thread := threading.Thread(target=limit_in_second_thread)).start()
        entered.wait()
    first_exited.set()
    thread.join()
    assert actual == [{1}] and get_thread_counts() == {3}


def test_map_in_threads_preserves_order_and_raises_without_joining():
    assert map_in_threads(str, range(50), threads=3) == list(map(str, range(50)))
    started, release, threads = [], threading.Event(), set()

    def run_job(job):
        started.append(job)
        threads.add(threading.current_thread())
        return release.wait() if job == 0 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        map_in_threads(run_job, range(50), threads=2)
    release.set()
    for thread in list(threads):
        thread.join()
    assert set(started) <= {0, 1}
