"""Exception classes, traceback formatting and the import of optional dependencies."""

import traceback
from importlib import import_module
from itertools import dropwhile
from pathlib import Path
from types import ModuleType


class CofiError(Exception):
    """Base class of errors in the input or environment. The message gives cause and location."""


class ConfigError(CofiError):
    """An invalid config key, command-line option, argument or method parameter."""


class DataError(CofiError):
    """Input data that is unreadable, invalid, ambiguous or too small for the request."""


class ModelFileError(CofiError):
    """A model that cannot be saved, or a model file that is damaged or of a later format."""


class DivergedError(CofiError):
    """Training produced NaN or infinity."""


class MethodsFailedError(CofiError):
    """Some methods had no successful trial. The other methods' results are written."""


def describe_error(error: BaseException) -> str:
    """Format an exception for the user. The first line is a complete summary.

    A `CofiError` gives only its message. Any other exception is a bug: its type and message are
    followed by the traceback from the first frame of user code, or by the full traceback if there
    is no such frame.
    """
    if isinstance(error, CofiError):
        return str(error)
    exception_info = traceback.TracebackException.from_exception(error)
    if frames := extract_user_frames(error):
        exception_info.stack = traceback.StackSummary.from_list(frames)
    return f"{type(error).__name__}: {error}\n{''.join(exception_info.format())}".rstrip()


def extract_user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the traceback from the first user frame that this package called, or no frames."""

    def is_package_frame(frame: traceback.FrameSummary) -> bool:
        return Path(frame.filename).is_relative_to(Path(__file__).parent)

    def is_user_frame(frame: traceback.FrameSummary) -> bool:
        path = Path(frame.filename)
        return path.suffix == ".py" and not is_package_frame(frame) and not is_installed(path)

    frames = traceback.extract_tb(error.__traceback__)
    inner_frames = dropwhile(lambda frame: not is_package_frame(frame), frames)
    return list(dropwhile(lambda frame: not is_user_frame(frame), inner_frames))


def is_installed(path: Path) -> bool:
    """Return whether `path` is in the standard library or in an installed distribution."""
    in_python = path.is_relative_to(Path(traceback.__file__).parent)
    return in_python or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise `CofiError` with the command that installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise CofiError(
            f'cannot import {module}, which the extra "{extra}" installs: '
            f'in a clone of the repository, run pip install ".[{extra}]"'
        ) from None
