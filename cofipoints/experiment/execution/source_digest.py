"""Digests of JSON values and of a custom method's source code.

Imports are resolved statically, without executing any module. An import inside a function is
therefore included, and the digest does not depend on the content of `sys.modules`.
"""

import ast
import hashlib
import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path

from cofipoints.errors import is_installed

_PACKAGE_NAME = "cofipoints"
_PROCESS_TOKEN = uuid.uuid4().hex
_initial_file_digests: dict[Path, str] = {}  # as first read by this process


def compute_digest(*values: object) -> str:
    """Return the first 32 hex digits of the SHA-256 of `values` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def compute_source_digest(module_name: str, include_libraries: bool = False) -> str:
    """Return a digest of a custom method's module and of the user files it imports transitively.

    The files of this package are excluded. The result is cached until `cache_clear()`, so that it
    is constant during a run.

    Args:
        module_name: The name of an imported module.
        include_libraries: Whether to include the versions of imported third-party libraries.
    """
    if _get_root_package(module_name) == _PACKAGE_NAME:
        return compute_digest({})
    module = sys.modules.get(module_name)
    file = getattr(module, "__file__", None)
    if not (file and Path(file).is_file()):  # as in a notebook; a unique digest disables caching
        return uuid.uuid4().hex
    digests: dict[str, str] = {}
    visited = {module_name}
    pending = [(module_name, Path(file), getattr(module, "__package__", None) or "")]
    while pending:
        name, path, package = pending.pop()
        digests[name], imported_names = _analyze_file(path, package)
        for imported_name in _add_parent_packages([name, *imported_names]) - visited:
            root = _get_root_package(imported_name)
            if (
                root == _PACKAGE_NAME
                or not (spec := _find_spec(imported_name))
                or not spec.has_location
            ):
                continue
            visited.add(imported_name)
            origin = Path(str(spec.origin))
            if root == _get_root_package(module_name) or not is_installed(origin):
                pending.append((imported_name, origin, spec.parent or ""))
            elif include_libraries and root not in sys.stdlib_module_names:
                digests[root] = _get_library_version(root) or _analyze_file(origin, "")[0]
    return compute_digest(digests)


def _get_root_package(name: str) -> str:
    return name.partition(".")[0]


def _add_parent_packages(names: list[str]) -> set[str]:
    """Return `names` and their parent packages, which an import also executes."""
    return {prefix for name in names for prefix in accumulate(name.split("."), "{}.{}".format)}


def _find_spec(name: str) -> ModuleSpec | None:
    """Return the spec of the module `name`, without importing its parent packages."""
    package, _, submodule = name.rpartition(".")
    if not package:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    parent = _find_spec(package)
    if not (parent and parent.submodule_search_locations):
        return None
    if spec := PathFinder.find_spec(submodule, list(parent.submodule_search_locations)):
        spec.name = name
    return spec


@cache
def _get_library_version(library: str) -> str:
    with suppress(PackageNotFoundError):
        return version(library)
    return " ".join(map(version, sorted(packages_distributions().get(library, []))))  # slower


def _analyze_file(path: Path, package: str) -> tuple[str, list[str]]:
    """Return the digest of a file, and the module names that it may import."""
    content, imported_names = path.read_bytes(), []
    if path.suffix == ".py":
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        imported_names = _parse_imports(content, package)
    file_digest = hashlib.sha256(content).hexdigest()
    if _initial_file_digests.setdefault(path, file_digest) != file_digest:
        # The file changed during this process, which may be running either version. The token
        # keeps other processes from reusing its trials.
        _initial_file_digests[path] = _PROCESS_TOKEN
        return f"{file_digest} {_PROCESS_TOKEN}", imported_names
    return file_digest, imported_names


@cache
def _parse_imports(source: bytes, package: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError, ValueError:  # the trial that imports the file reports the error
        return []
    names: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Call):
            with suppress(ImportError):  # a relative import beyond the top-level package
                names += [resolve_name(name, package) for name in _iterate_imported_names(node)]
    return [name for name in names if name]


def _iterate_imported_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            dots, prefix = "." * level, f"{module}." if module else ""
            yield dots + (module or "")
            yield from (dots + prefix + alias.name for alias in aliases)
        case ast.Call(
            func=ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(str(name)), *_],
        ):
            yield name
