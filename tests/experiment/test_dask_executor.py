"""Runs on a Dask cluster on the loopback interface."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import distributed
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error, start_cli, write_config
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


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that starts a worker in a separate directory."""
    with ExitStack() as processes:

        def start_dask_process(role, *arguments, directory=None):
            directory = directory or tmp_path / f"{role}-{random.random()}"
            directory.mkdir(exist_ok=True)
            loopback_options = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            command = [
                sys.executable,
                "-m",
                f"distributed.cli.dask_{role}",
                *arguments,
                *loopback_options,
            ]
            process = processes.enter_context(
                subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)
            )
            processes.callback(process.kill)
            return process

        def read_address():
            with suppress(OSError, ValueError):
                return json.loads((tmp_path / "scheduler.json").read_text())["address"]

        start_dask_process(
            "scheduler", "--port", "0", "--scheduler-file", tmp_path / "scheduler.json"
        )
        address = wait_until(read_address)
        yield (
            address,
            lambda directory=None: start_dask_process(
                "worker", address, "--nthreads", "1", "--no-nanny", directory=directory
            ),
        )


def test_cluster_summary_equals_local_summary_after_worker_crash(cluster):
    address, start_worker = cluster
    crashing_worker, _ = start_worker(), start_worker()
    config = write_config(
        {"poprank": {}, "bpr": build_bpr_grid(10, 40_000), "neumf": {"epochs": 2}}
    )
    run_cli("run", config, "--out", "local")
    run_cli("run", config, "--out", "cluster", "--cluster", address)
    with start_cli("run", config, "--out", "crashed", "--cluster", address) as process:
        wait_until(lambda: count_stored_trials("crashed") >= 6)
        crashing_worker.kill()
        assert count_stored_trials("crashed") < count_stored_trials("local")
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 0, message
    assert (
        len(
            {
                Path(directory, "summary.csv").read_bytes()
                for directory in ("local", "cluster", "crashed")
            }
        )
        == 1
    )


def test_run_waits_for_worker_after_crash_during_upload(cluster, tmp_path):
    address, start_worker = cluster
    (tmp_path / "crashing").mkdir()
    (tmp_path / "crashing/cofipoints.py").write_text("import os; os._exit(1)")
    crashing_worker = start_worker(tmp_path / "crashing")  # it exits when it unpickles the task
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(1)
    with start_cli("run", write_config({"poprank": {}}), "--cluster", address) as process:
        try:
            assert any(f"dask worker {address}" in line for line in process.stderr)
            assert crashing_worker.wait(60) == 1
            start_worker()
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_killed_client_frees_workers(cluster, tmp_path):
    address, start_worker = cluster
    Path("logged.py").write_text(LOGGING_METHOD_SOURCE)
    start_worker(tmp_path)
    with start_cli(
        "run", write_config({"logged:Logged": {"iterations": 10**9}}), "--cluster", address
    ) as process:
        wait_until(Path("started.log").exists)
        process.kill()
    with start_cli("run", write_config({"poprank": {}}, "next"), "--cluster", address) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_run_rejects_worker_with_different_source(cluster, tmp_path):
    address, start_worker = cluster
    shutil.copytree(ROOT / "cofipoints", tmp_path / "other/cofipoints")
    with (tmp_path / "other/cofipoints/models/sgd/cofiset.py").open("a") as source:
        source.write("CHANGED = True\n")
    start_worker(tmp_path / "other")
    assert "install the same versions" in run_cli_expecting_error(
        "run", write_config({"bpr": build_bpr_grid(2, 200)}), "--cluster", address
    )


def test_run_reports_unreachable_scheduler_as_one_error():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert f"cannot connect to a Dask scheduler at {address}" in run_cli_expecting_error(
            "run", "demo", "--cluster", address
        )
