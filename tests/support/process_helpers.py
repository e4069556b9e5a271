"""Helpers for the tests that run experiments in subprocesses."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

LOGGING_METHOD_SOURCE = """
from cofipoints.models.sgd.bpr import BPR

class Logged(BPR):
    def __init__(self, params, train, seed, threads=1):
        with open("started.log", "a") as log:
            log.write(f"{params.reg} {seed}\\n")
        super().__init__(params, train, seed, threads)
"""


def wait_until(condition):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def count_stored_trials(directory):
    for path in Path(directory).glob(".store/*.sqlite"):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT count(*) FROM trials").fetchone()[0]
    return 0


def build_bpr_grid(reg_count, iterations):
    return {"reg": [n / 1000 for n in range(1, reg_count + 1)], "iterations": [100, iterations]}
