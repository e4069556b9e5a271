"""Directory snapshots, and simulated kills between file operations."""

import itertools
import os
from pathlib import Path

import pytest


class SimulatedKill(BaseException):
    """Raised by every file operation after the kill, so that no cleanup takes effect."""


def read_directory(directory):
    """Return the content of each file below `directory`, except locks and the trial store."""
    paths = filter(Path.is_file, Path(directory).rglob("*"))
    contents = {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
    return {
        name: content
        for name, content in contents.items()
        if ".store/" not in name and not name.endswith(".cofi-lock")
    }


def run_with_kill(function, kill_step):
    """Kill `function` at its fsync, rename or unlink number `kill_step`; False if it ends first."""
    steps = itertools.count()

    def wrap_operation(operation):
        def run_operation(*arguments, **options):
            if next(steps) >= kill_step:
                raise SimulatedKill
            return operation(*arguments, **options)

        return run_operation

    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("fsync", "replace", "unlink"):
            monkeypatch.setattr(os, name, wrap_operation(getattr(os, name)))
        try:
            function()
        except SimulatedKill:
            return True
    return False
