"""Inter-process locks, with a soft lock on file systems that do not support locking."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock

_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


def get_soft_lock_path(path: Path) -> Path:
    """Return the file whose existence is the lock if the file system cannot lock `path`."""
    return path.with_name(f"{path.name}.held")


@contextmanager
def acquire_lock(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Hold the lock file `path`. The lock of a killed process is released.

    Raises:
        TimeoutError: If another process still holds the lock after `timeout_seconds`.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=timeout_seconds, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
            stack.enter_context(SoftFileLock(get_soft_lock_path(path), timeout=timeout_seconds))
        yield
