"""A cache of trial results in an SQLite file that git ignores, and the result directory's lock."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cofipoints.errors import CofiError, ConfigError
from cofipoints.experiment.execution.trial import TrialResult
from cofipoints.utils.file_lock import acquire_lock, get_soft_lock_path
from cofipoints.utils.file_writer import Writer

_STORE_DIRECTORY = Path(".store")
_STORE_FILE = _STORE_DIRECTORY / "trials-2.sqlite"  # the number is the format version
_FORMAT_1_FILE = _STORE_DIRECTORY / "trials-1.sqlite"
_LOCK_FILE = _STORE_DIRECTORY / "lock"

# `figures`, `per_user` and `lasting` store the `TrialResult` fields `metric_values`,
# `per_user_values` and `is_permanent`. `details` is a JSON object with the remaining fields.
_COLUMNS = "key TEXT PRIMARY KEY, figures, per_user, seconds, error, lasting, details"
_INSERT = "REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)"
_SELECT = "SELECT figures, per_user, seconds, error, details FROM trials WHERE key = ? AND lasting"


@dataclass
class TrialStore:
    """The trial results of one result directory. Create it with `open_store`."""

    connection: sqlite3.Connection

    def get_result(self, key: str) -> TrialResult | None:
        """Return the result for `key`; None if it is absent or is a failure to be retried."""
        row = self.connection.execute(_SELECT, [key]).fetchone()
        if row is None:
            return None
        metrics_json, per_user_blob, seconds, error, details_json = row
        details = json.loads(details_json)
        return TrialResult(
            json.loads(metrics_json),
            None if per_user_blob is None else np.frombuffer(per_user_blob, "<f4"),
            seconds,
            error,
            train_seconds=details.get("train_seconds", 0),
            rank_seconds=details.get("rank_seconds", 0),
            thread_count=details.get("threads", 1),
            notes=details.get("notes", []),
            curve=[tuple(point) for point in details.get("curve", [])],
        )

    def put_results(self, results: Mapping[str, TrialResult]) -> None:
        """Store `results` by key, in one transaction."""
        with self.connection:
            for key, result in results.items():
                values = result.per_user_values
                details = {
                    "train_seconds": result.train_seconds,
                    "rank_seconds": result.rank_seconds,
                    "threads": result.thread_count,
                    "notes": result.notes,
                    "curve": result.curve,
                }
                row = (
                    key,
                    json.dumps(result.metric_values),
                    None if values is None else values.astype("<f4").tobytes(),
                    result.seconds,
                    result.error,
                    result.is_permanent,
                    json.dumps(details, default=str),
                )
                self.connection.execute(_INSERT, row)


def find_store_directories(root: Path) -> list[Path]:
    """Return the result directories in or below `root` that have a trial store."""
    if not root.is_dir():
        raise ConfigError(f"--reuse: {root} is not a directory")
    return sorted(
        {path.parents[1] for path in root.glob(f"**/{_STORE_DIRECTORY}/trials-[12].sqlite")}
    )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the exclusive lock of a result directory, or raise `CofiError` if another run does."""
    gitignore_path = directory / _STORE_DIRECTORY / ".gitignore"
    if not gitignore_path.exists():
        with Writer().open_atomic(gitignore_path, lambda _: True) as file:
            file.write(b"*\n")
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_lock(directory / _LOCK_FILE, timeout_seconds=0.2))
        except TimeoutError:
            message = f"{directory} is locked by another run; wait for it, or use another --out"
            if (soft_lock_path := get_soft_lock_path(directory / _LOCK_FILE)).exists():
                message += (
                    ". This file system does not support locks: "
                    f"if that run has exited, delete {soft_lock_path}"
                )
            raise CofiError(message) from None
        except OSError as error:
            raise CofiError(f"cannot write {directory}: {error.strerror}") from None
        yield


def _connect_to_store(directory: Path) -> sqlite3.Connection:
    if get_soft_lock_path(directory / _LOCK_FILE).exists():  # SQLite's file locks would fail too
        return sqlite3.connect(
            f"{(directory / _STORE_FILE).absolute().as_uri()}?nolock=1", uri=True
        )
    return sqlite3.connect(directory / _STORE_FILE)


def _copy_to_memory(path: Path) -> sqlite3.Connection:
    """Return an in-memory copy of the database at `path`; an empty one if it does not exist."""
    snapshot = sqlite3.connect(":memory:")
    if not path.exists():
        return snapshot
    with closing(sqlite3.connect(path)) as source:
        try:
            source.execute("SELECT count(*) FROM sqlite_master")  # fails where `backup` would hang
        except sqlite3.OperationalError:  # the file system does not support locks
            snapshot.deserialize(path.read_bytes())
        else:
            source.backup(snapshot)
    return snapshot


@contextmanager
def _translate_errors(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CofiError(f"cannot {action} {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise CofiError(f"{path} is damaged ({error}); delete it to rerun its trials") from None


def _migrate_format_1(path: Path) -> list[tuple[object, ...]]:
    """Return the trials in a format 1 store as format 2 rows. The file is not changed."""
    with _translate_errors(path, "read"), closing(_copy_to_memory(path)) as connection:
        connection.executescript("""
            CREATE TABLE IF NOT EXISTS trials (key, figures, per_user, seconds, error, lasting);
            CREATE TABLE IF NOT EXISTS details (key, fields);
        """)
        query = "SELECT trials.*, coalesce(fields, '{}') FROM trials LEFT JOIN details USING (key)"
        return connection.execute(query).fetchall()


def _initialize_store(connection: sqlite3.Connection, directory: Path) -> None:
    """Create the table of a new store and copy format 1 trials to it, in one transaction."""
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        with connection:
            connection.execute("BEGIN")
            connection.execute(f"CREATE TABLE trials ({_COLUMNS})")
            connection.executemany(_INSERT, _migrate_format_1(directory / _FORMAT_1_FILE))


@contextmanager
def open_store(directory: Path, read_only: bool = False) -> Iterator[TrialStore]:
    """Yield the store of `directory`, which the caller must have locked with `lock_directory`.

    With `read_only`, yield an in-memory copy instead, which needs no lock.

    Raises:
        CofiError: If the store is damaged, or cannot be written.
    """
    path = directory / _STORE_FILE
    with (
        _translate_errors(path, "read" if read_only else "write"),
        closing(_copy_to_memory(path) if read_only else _connect_to_store(directory)) as connection,
    ):
        connection.execute("PRAGMA journal_mode = TRUNCATE")  # WAL fails on network file systems
        _initialize_store(connection, directory)
        yield TrialStore(connection)


def open_store_snapshot(directory: Path, stack: ExitStack) -> TrialStore | None:
    """Return an in-memory copy of a store, which `stack` closes; None if it is unreadable."""
    try:
        snapshot = stack.enter_context(closing(_copy_to_memory(directory / _STORE_FILE)))
        _initialize_store(snapshot, directory)
        is_intact = snapshot.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.Error, OSError, CofiError:
        return None
    return TrialStore(snapshot) if is_intact else None
