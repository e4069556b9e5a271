"""Subprocesses that are killed, receive a signal, or cannot write."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from conftest import COFI, run_cli, start_cli, write_config
from support.process_helpers import (
    LOGGING_METHOD_SOURCE,
    build_bpr_grid,
    count_stored_trials,
    wait_until,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]

KILL_COUNT = int(os.environ.get("COFI_KILLS", "4"))
# `Holding` holds the GIL, as SciPy's LAPACK calls do. `Releasing` releases it, as NumPy's do.
# A signal interrupts neither call, and both run longer than any test timeout.
BLOCKING_METHODS_SOURCE = """
import hashlib
import itertools
from pathlib import Path
from cofipoints import Method

class Holding(Method):
    def ranker(self):
        Path("started.log").touch()
        sum(itertools.repeat(0, 10**14))

class Releasing(Method):
    def ranker(self):
        Path("started.log").touch()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2 * 10**9)
"""


def test_killed_search_resumes_to_same_summary():
    Path("logged.py").write_text(LOGGING_METHOD_SOURCE)
    config, log_path = (
        write_config({"logged:Logged": build_bpr_grid(5 * KILL_COUNT, 20_000)}),
        Path("started.log"),
    )
    subprocess.run([*COFI, "run", config, "--out", "complete"], check=True, capture_output=True)
    expected_runs, rng = Counter(log_path.read_text().splitlines()), random.Random(0)
    log_path.write_text("")
    for _ in range(KILL_COUNT):
        kill_after_count = log_path.read_text().count("\n") + rng.randint(0, 8)  # 0: during startup
        with start_cli("run", config, "--out", "resumed", "--jobs", 2) as process:
            wait_until(
                lambda: (
                    log_path.read_text().count("\n") >= kill_after_count
                    or process.poll() is not None
                )
            )
            time.sleep(rng.uniform(0, 0.2))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert count_stored_trials("resumed") > 0
    subprocess.run([*COFI, "run", config, "--out", "resumed"], check=True, capture_output=True)
    assert Path("resumed/summary.csv").read_bytes() == Path("complete/summary.csv").read_bytes()
    repeated_count = (Counter(log_path.read_text().splitlines()) - expected_runs).total()
    print(f"{KILL_COUNT} kills repeated {repeated_count} of {expected_runs.total()} runs")
    assert repeated_count <= 3 * KILL_COUNT  # two training, and one being stored


def interrupt_process(process, signal_number=signal.SIGINT):
    """Send a signal once a method has started, and return the stderr output of the process."""
    with process:
        try:
            wait_until(lambda: Path("started.log").exists() or process.poll() is not None)
            time.sleep(0.2)
            process.send_signal(signal_number)
            return process.communicate(timeout=30)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("signal_number", "expected_status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
@pytest.mark.parametrize("method", ["busy:Holding", "busy:Releasing"])
def test_signal_stops_long_library_call_and_prints_resume_hint(
    method, signal_number, expected_status
):
    Path("busy.py").write_text(BLOCKING_METHODS_SOURCE)
    message = interrupt_process(
        process := start_cli("run", write_config({method: {}})), signal_number
    )
    assert process.returncode == expected_status
    assert message.count("same command") == 1 and "Traceback" not in message


@pytest.mark.parametrize("call", ["run('c.yaml')", "fit('clicks.csv', 'busy:Releasing')"])
def test_sigint_raises_keyboard_interrupt_in_python_api(call, clicks):
    Path("busy.py").write_text(BLOCKING_METHODS_SOURCE)
    write_config({"busy:Releasing": {}})
    command = [sys.executable, "-c", f"import cofipoints; cofipoints.{call}"]
    message = interrupt_process(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    assert message.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_recommend_deletes_temporary_file(signal_number):
    Path("log.csv").write_text("".join(f"{n // 2},{n * 7 % 2003}\n" for n in range(100_000)))
    run_cli("fit", "log.csv", "--method", "poprank", "--no-assess", "--out", "m.npz")
    Path("recs.csv").write_text("user,rank,item,score\n")
    before = sorted(Path().iterdir())
    with start_cli("recommend", "m.npz", "-k", 1000, "--out", "recs.csv") as process:
        wait_until(lambda: list(Path().glob(".*.part")) or process.poll() is not None)
        process.send_signal(signal_number)
        assert process.wait(30) == 128 + signal_number
    assert sorted(Path().iterdir()) == before
    assert Path("recs.csv").read_text() == "user,rank,item,score\n"


def test_run_reports_file_size_limit_of_store_as_one_error():
    resource = pytest.importorskip("resource")
    run_cli("run", write_config({"poprank": {}}))
    before = Path("results/c/summary.csv").read_bytes()
    config = write_config({"poprank": {}, "item-knn": {"shrink": list(range(60))}})
    with start_cli(
        "run", config, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000,) * 2)
    ) as process:
        message = process.communicate()[1]
    assert process.returncode == 2
    assert "error: cannot write" in message and "Traceback" not in message
    assert Path("results/c/summary.csv").read_bytes() == before
    run_cli("run", config)


def test_run_succeeds_with_unwritable_kernel_cache():
    Path("file").touch()
    with start_cli(
        "run", write_config({"poprank": {}}), env=os.environ | {"NUMBA_CACHE_DIR": "file/cache"}
    ) as process:
        assert "Compiling" in process.communicate()[1]
    assert process.returncode == 0
