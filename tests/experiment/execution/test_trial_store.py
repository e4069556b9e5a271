"""The trial store and the lock of its result directory."""

import errno
import json
import os
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cofipoints.errors import CofiError
from cofipoints.experiment.execution.trial import TrialResult
from cofipoints.experiment.execution.trial_store import (
    find_store_directories,
    lock_directory,
    open_store,
    open_store_snapshot,
)

DIRECTORY = Path("my results?")
FULL_RESULT = TrialResult(
    {"ndcg@5": 0.25},
    seconds=3,
    train_seconds=2,
    rank_seconds=1,
    thread_count=4,
    notes=["chose ρ = 0.5"],
    curve=[(10, 0.125), (20, 0.25)],
)


def test_store_round_trips_every_field():
    with lock_directory(DIRECTORY), open_store(DIRECTORY) as store:
        store.put_results({"a": replace(FULL_RESULT, per_user_values=np.array([0.5, 1]))})
        store.put_results({"b": TrialResult(error="out of memory", is_permanent=False)})
    with open_store(DIRECTORY, read_only=True) as store:
        assert replace(store.get_result("a"), per_user_values=None) == FULL_RESULT
        assert store.get_result("a").per_user_values.tolist() == [0.5, 1]
        assert store.get_result("b") is None


@pytest.mark.parametrize("has_details", [False, True])
def test_open_store_migrates_format_1_without_changing_it(has_details):
    (path := DIRECTORY / ".store/trials-1.sqlite").parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE trials (key TEXT PRIMARY KEY, figures, per_user, seconds, error, lasting);
            INSERT INTO trials VALUES ('old', '{"ndcg@5": 0.25}', X'0000003F', 3, NULL, 1);
            INSERT INTO trials VALUES ('diverged', '{}', NULL, 0, 'diverged', 1);
            INSERT INTO trials VALUES ('retried', '{}', NULL, 0, 'out of memory', 0);
        """)
        if has_details:
            names = ("train_seconds", "rank_seconds", "notes", "curve")
            fields = json.dumps(
                {name: getattr(FULL_RESULT, name) for name in names} | {"threads": 4}
            )
            database.execute("CREATE TABLE details (key TEXT PRIMARY KEY, fields)")
            database.execute("INSERT INTO details VALUES ('old', ?)", [fields])
    expected, before = (
        FULL_RESULT if has_details else TrialResult(FULL_RESULT.metric_values, seconds=3),
        path.read_bytes(),
    )

    def assert_trials_present(store):
        assert replace(store.get_result("old"), per_user_values=None) == expected
        assert store.get_result("old").per_user_values.tolist() == [0.5]
        assert (store.get_result("diverged"), store.get_result("retried")) == (
            TrialResult(error="diverged"),
            None,
        )

    assert find_store_directories(Path()) == [DIRECTORY]
    with open_store(DIRECTORY, read_only=True) as store, ExitStack() as stack:
        assert_trials_present(store)
        assert_trials_present(open_store_snapshot(DIRECTORY, stack))
    assert list(path.parent.iterdir()) == [path]
    path.with_name("trials-2.sqlite").touch()  # as after a kill during the migration
    with lock_directory(DIRECTORY), open_store(DIRECTORY) as store:
        store.put_results({"new": FULL_RESULT})
    assert path.read_bytes() == before and find_store_directories(Path()) == [DIRECTORY]
    path.unlink()
    with lock_directory(DIRECTORY), open_store(DIRECTORY) as store:
        assert_trials_present(store)
        assert store.get_result("new") == FULL_RESULT


def test_open_store_names_damaged_format_1_file():
    (path := DIRECTORY / ".store/trials-1.sqlite").parent.mkdir(parents=True)
    path.write_bytes(b"junk" * 1000)
    with pytest.raises(CofiError, match=r"trials-1\.sqlite is damaged"), open_store(DIRECTORY):
        pass
    path.unlink()
    with open_store(DIRECTORY) as store:
        assert store.get_result("old") is None


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_lock_directory_is_exclusive_without_file_system_locks(monkeypatch, error_number):
    def raise_unsupported(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_unsupported)
    with lock_directory(DIRECTORY), open_store(DIRECTORY) as store:
        store.put_results({"a": FULL_RESULT})
        with (
            pytest.raises(CofiError, match=r"locked by another run.*not support locks"),
            lock_directory(DIRECTORY),
        ):
            pass
    with lock_directory(DIRECTORY), open_store(DIRECTORY) as store:
        assert store.get_result("a") == FULL_RESULT
