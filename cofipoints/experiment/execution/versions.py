"""The versions that determine whether a stored result is still valid."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cofipoints
from cofipoints.experiment.execution.source_digest import compute_digest, compute_source_digest
from cofipoints.models.registry import BUILT_IN_METHODS, find_method

# Increment it when a change to ranking or to a metric changes the metric values of every method.
EVALUATION_VERSION = 1


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of this package and of the libraries that every method uses."""
    return {name: version(name) for name in ("cofipoints", "numpy", "numba", "scipy")}


def get_implementation_version(method_name: str) -> str:
    """Return the version of the code that computes the results of a method.

    For a built-in method it is `implementation_version` and `EVALUATION_VERSION`, such as "1.1".
    For a custom method it is a digest of those, of its source and of its libraries' versions.

    Raises:
        CofiError: If the method is unknown, or needs an extra that is not installed.
    """
    method = find_method(method_name)
    method_libraries = method.versions()
    declared_version = f"{method.implementation_version}.{EVALUATION_VERSION}"
    if method_name in BUILT_IN_METHODS:
        return declared_version
    source_digest = compute_source_digest(method.__module__, include_libraries=True)
    return compute_digest(
        declared_version, source_digest, get_library_versions() | method_libraries
    )


def compute_environment_digest(method_name: str) -> str:
    """Return a digest of all the code that runs a method, to compare machines. It is not stored."""
    libraries = get_library_versions() | find_method(method_name).versions()
    return compute_digest(
        _compute_package_digest(), get_implementation_version(method_name), libraries
    )


@cache
def _compute_package_digest() -> str:
    paths = sorted(Path(cofipoints.__file__).parent.rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()
