"""Tests of the kernel cache with corrupt files and a restricted file system."""

import errno
import os
import sys
from importlib import import_module
from pathlib import Path

import numba
import pytest

from cofipoints.kernels import jit
from cofipoints.kernels.jit import kernel


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that runs a kernel as a new process would, and reports a cache hit."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "double.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)  # numba imports a cached function's module by its name
    monkeypatch.delitem(sys.modules, "double", raising=False)

    def call_kernel():
        double = kernel(import_module("double").double)
        assert double(21) == 42
        return bool(double.stats.cache_hits)

    return call_kernel


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("file_pattern", "corrupt"),
    [
        ("*.nbi", lambda _: b""),
        ("*.nbi", lambda content: content[:-9]),
        ("*.nbc", lambda _: b"invalid"),
        ("*.nbc", flip_middle_byte),
    ],
)
def test_kernel_recompiles_and_replaces_corrupt_cache_file(load_kernel, file_pattern, corrupt):
    assert [load_kernel(), load_kernel()] == [False, True]
    (path,) = Path("cache").rglob(file_pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [load_kernel(), load_kernel()] == [False, True]


def test_kernel_is_cached_without_file_lock_support(load_kernel, monkeypatch):
    def raise_no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_no_locks)
    assert [load_kernel(), load_kernel()] == [False, True]


def test_kernel_loads_from_read_only_cache(load_kernel, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    assert not load_kernel()
    for name in ("open", "mkdir", "utime"):  # file modes would not restrict root
        monkeypatch.setattr(os, name, raise_read_only)
    assert load_kernel()


def test_kernel_compiles_without_home_directory(load_kernel, monkeypatch):
    def raise_no_home(_):
        raise RuntimeError("Could not determine home directory")

    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(jit, "user_cache_path", raise_no_home)
    assert [load_kernel(), load_kernel()] == [False, False]
