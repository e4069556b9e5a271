"""The compilation decorators, and a disk cache keyed by a digest of the kernel sources."""

import hashlib
import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

import numba
from numba.core import event
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    UserProvidedCacheLocator,
)
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from platformdirs import user_cache_path

lazy from cofipoints.utils.file_lock import acquire_lock

type Int = Any  # an integer of any width and signedness in compiled code

_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # not nnan or ninf: NaN must propagate
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate, so they need no reference counts
}


@cache
def _get_cache_directory(source_directory: Path) -> Path:
    """Return the cache directory of the kernels in `source_directory`.

    numba does not detect an edit to a callee in another file. So the name is a digest of all code
    that a kernel may call: this package, and every file in or below `source_directory`.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted({*Path(__file__).parent.rglob("*.py"), *source_directory.rglob("*.py")}):
        digest.update(source.read_bytes())
    root = Path(numba.config.CACHE_DIR or user_cache_path("cofipoints"))
    return root / "kernels" / digest.hexdigest()[:16]


class _ChecksummedCacheFile(IndexDataCacheFile):
    """A cache file with a zlib checksum, because corrupt machine code can load and then crash."""

    def _save_data(self, name: str, data: object) -> None:
        super()._save_data(name, zlib.compress(self._dump(data), level=1))

    def _load_data(self, name: str) -> object:
        return pickle.loads(zlib.decompress(super()._load_data(name)))


class _CacheLocator(UserProvidedCacheLocator):
    """A cache locator that, unlike numba's, accepts a read-only directory."""

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        self._py_file, self._lineno = source_path, function.__code__.co_firstlineno
        directory = _get_cache_directory(Path(source_path).parent)
        self._cache_path = str(directory / self.get_suitable_cache_subpath(source_path))

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self:
        return cls(function, source_path)


class _CacheImpl(CompileResultCacheImpl):
    _locator_classes = [_CacheLocator]


class _KernelCache(FunctionCache):
    _impl_class = _CacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedCacheFile(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: object, target_context: object) -> object:
        # The base method first imports the whole numba compiler, which takes about 0.25 s.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a corrupt file can raise any exception
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        # Without the lock, two processes can assign one file name to different signatures.
        # Any failure to save is ignored: the next process compiles the kernel again.
        with suppress(Exception), acquire_lock(Path(self._cache_path, "lock"), timeout_seconds=1):
            super().save_overload(sig, data)


class _CompilationLogger(event.Listener):
    """Logs the start of a compilation, so that log handlers need not import numba."""

    def on_start(self, _: event.Event) -> None:
        logging.getLogger(__name__).info(
            "Compiling kernels for this CPU: a few seconds per method, on first use only"
        )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationLogger())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(OSError, RuntimeError):  # no source file, or no home directory: no caching
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined into each caller."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
