"""Atomic writing of single files, with overwrite protection."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from cofipoints.errors import CofiError

type StrPath = str | os.PathLike[str]
type OverwritePredicate = Callable[[Path], bool]  # whether a non-empty file may be replaced

_DESCRIPTOR_PREFIXES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class Writer:
    """Writes the output files of one command, and raises `CofiError` for a protected path.

    A replaced file keeps its mode, and a symbolic link keeps its target. Pipes and devices such as
    /dev/stdout are appended to, never replaced.

    Args:
        inputs: The paths that the command reads. A directory protects all files below it.
    """

    def __init__(self, inputs: Iterable[StrPath] = ()) -> None:
        self._inputs = [Path(path) for path in inputs]

    def check_writable(self, path: Path, can_overwrite: OverwritePredicate) -> None:
        """Raise the error that `open` would raise, so that a command fails before training."""
        with translate_errors(path):
            target = resolve_links(path)
            if not path.exists() and target.exists():  # as for missing/../log.csv
                path = target
            if path.is_file():
                self._check_not_input(path)
            if is_stream(path):
                return
            if reason := _find_unwritable_reason(target):
                raise CofiError(f"cannot write {path}: {reason}")
            if path.exists() and path.stat().st_size > 0 and not can_overwrite(path):
                raise CofiError(
                    f"{path} exists, and is not a file that this command wrote, or was edited "
                    "since; move it, or give another --out"
                )

    @contextmanager
    def open_atomic(self, path: Path, can_overwrite: OverwritePredicate) -> Iterator[BinaryIO]:
        """Yield a binary file whose content replaces `path` unless the block raises."""
        self.check_writable(path, can_overwrite)
        if not is_stream(path):
            with replace_file(path, temporary_stem=secrets.token_hex(8)) as file:
                yield file
            return
        with translate_errors(path), tempfile.TemporaryFile() as buffer, path.open("ab") as stream:
            yield cast(BinaryIO, buffer)  # zipfile needs to seek
            buffer.seek(0)
            shutil.copyfileobj(buffer, stream)

    def _check_not_input(self, path: Path) -> None:
        candidates = [path, *resolve_links(path).parents]
        for input_path in filter(os.path.exists, self._inputs):
            if any(candidate.samefile(input_path) for candidate in candidates):
                raise CofiError(f"{path} is the input {input_path}; give another --out")


@contextmanager
def replace_file(path: Path, temporary_stem: str) -> Iterator[BinaryIO]:
    """Yield a temporary file with the mode and owner of `path`, and then rename it to `path`."""
    target = resolve_links(path)
    temporary_path = target.with_name(f".cofi-{temporary_stem}.part")
    with translate_errors(path), ExitStack() as cleanup:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.unlink(missing_ok=True)
        cleanup.callback(temporary_path.unlink, missing_ok=True)
        with temporary_path.open("xb") as file:
            with suppress(OSError):  # `target` is new, or the file system has no modes
                shutil.copymode(target, temporary_path)
                if hasattr(os, "chown"):
                    os.chown(temporary_path, -1, target.stat().st_gid)  # needs no privilege
                    os.chown(temporary_path, target.stat().st_uid, -1)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` of the block, except a broken pipe, as a `CofiError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CofiError(f"cannot write {path}: {error.strerror or error}") from None


def resolve_links(path: Path) -> Path:
    """Return the absolute path without symbolic links. A link loop is not an error."""
    return Path(os.path.realpath(path))


def get_relative_path(path: StrPath, start: StrPath) -> str:
    """Return `path` relative to the directory `start`, or absolute on another Windows drive."""
    result = os.path.realpath(path)
    with suppress(ValueError):
        result = os.path.relpath(result, os.path.realpath(start))
    return result.replace(os.sep, "/")


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a character device or a file descriptor."""
    return path.is_fifo() or path.is_char_device() or str(path).startswith(_DESCRIPTOR_PREFIXES)


def _find_unwritable_reason(target: Path) -> str | None:
    ancestor = next(path for path in [*target.parents, target] if os.path.lexists(path))
    if target.is_dir():
        return "it is a directory"
    if os.path.lexists(target) and not target.is_file():
        return "it is not a regular file"
    if not ancestor.is_dir():
        return f"{ancestor} is not a directory"
    for name in target.relative_to(ancestor).parts:
        with suppress(FileNotFoundError):
            (ancestor / name).lstat()  # raises for too long a name, which `exists` hides
    if not os.access(ancestor, os.W_OK):
        return f"{ancestor} is read-only"
    # For root, os.access ignores the mode.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        return "it is read-only"
    return None
