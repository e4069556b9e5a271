"""Exits after SIGINT or SIGTERM while a library call holds the GIL, as SciPy's LAPACK calls do.

Python cannot act on a signal until such a call returns. But its C handler immediately writes the
signal number to a pipe, and a kernel that reads the pipe needs no GIL. `SIG_DFL` is not an
alternative: it would leave temporary files and a hidden cursor after every interrupt.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numba import types

from cofipoints.kernels.jit import kernel

_SIGINT, _SIGTERM = int(signal.SIGINT), int(signal.SIGTERM)
_STDERR_FD = 2
_GRACE_SECONDS = 1  # for Python to shut down cleanly

_IO_SIGNATURE = types.intp(types.intc, types.voidptr, types.uintp)
_read = types.ExternalFunction("read", _IO_SIGNATURE)
_write = types.ExternalFunction("write", _IO_SIGNATURE)
_sleep = types.ExternalFunction("sleep", types.uintc(types.uintc))
_exit = types.ExternalFunction("_exit", types.void(types.intc))


@kernel
def _wait_for_signal(read_fd: int, signal_number: np.ndarray, message: np.ndarray) -> None:
    while _read(read_fd, signal_number.ctypes, 1) == 1:
        if signal_number[0] in (_SIGINT, _SIGTERM):
            _sleep(_GRACE_SECONDS)
            _write(_STDERR_FD, message.ctypes, len(message))
            _exit(128 + signal_number[0])


@contextmanager
def run_watchdog(message: str) -> Iterator[None]:
    """Print `message` and exit `_GRACE_SECONDS` after a signal. Needs POSIX and the main thread."""
    arguments = np.zeros(1, np.uint8), np.frombuffer(message.encode(), np.uint8)
    _wait_for_signal(
        -1, *arguments
    )  # loads the kernel, which returns immediately for an invalid descriptor
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)

    def watch_pipe() -> None:
        _wait_for_signal(read_fd, *arguments)
        os.close(read_fd)

    threading.Thread(target=watch_pipe, daemon=True).start()
    previous_fd = signal.set_wakeup_fd(write_fd)
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous_fd)
        os.close(write_fd)
