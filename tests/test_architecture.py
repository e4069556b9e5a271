"""The import layers of the package, and the dependencies of compiled kernels."""

import ast
import re
import tomllib
from functools import cache

from conftest import ROOT

LAYERS = [
    "utils",
    "kernels",
    "data",
    "io",
    "datasets",
    "splitting",
    "ranking",
    "evaluation",
    "models",
    "serving",
    "experiment",
    "report",
    "api",
    "cli",
]
ENTRY_POINTS = {"__init__", "__main__"}  # the other top-level modules are below every layer


@cache
def parse_modules():
    """Return each module's syntax tree, keyed by the parts of its name within the package."""
    package = ROOT / "cofipoints"
    return {
        path.relative_to(package).with_suffix("").parts: ast.parse(path.read_bytes())
        for path in package.rglob("*.py")
    }


def iterate_imports():
    """Yield (importing module, imported name) for each import from the package, both as parts."""
    for importer, tree in parse_modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{importer} has a relative import"
                prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                for top, *parts in (prefix + alias.name.split(".") for alias in node.names):
                    if top == "cofipoints" and parts:
                        yield importer, tuple(parts)


def get_layer_index(parts):
    return LAYERS.index(parts[0]) if parts[0] in LAYERS else -1


def test_modules_import_only_from_lower_layers():
    assert {name[0] for name in parse_modules() if len(name) > 1} == set(LAYERS)
    upward_imports = [
        (importer, name)
        for importer, name in iterate_imports()
        if importer[0] not in ENTRY_POINTS and get_layer_index(name) > get_layer_index(importer)
    ]
    assert upward_imports == []


def test_kernels_call_only_functions_covered_by_their_cache_key():
    compiled = {
        (*module, node.name): node
        for module, tree in parse_modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "inline_kernel", "intrinsic"} & set(map(ast.unparse, node.decorator_list))
    }
    used = {
        (name[:-1], node.id)
        for name, function in compiled.items()
        for node in ast.walk(function)
        if isinstance(node, ast.Name)
    }
    called = [
        pair for pair in iterate_imports() if pair[1] in compiled and (pair[0], pair[1][-1]) in used
    ]
    untracked_calls = [
        (importer, name)
        for importer, name in called
        if name[0] != "kernels" and name[: len(importer) - 1] != importer[:-1]
    ]
    assert called and untracked_calls == []


def test_only_public_matrix_attribute_uses_csr_matrix():
    """SciPy plans to deprecate `csr_matrix`, which custom methods get from `Pairs.matrix`."""
    paths = (ROOT / "cofipoints").rglob("*.py")
    assert [path.name for path in paths if "sparse.csr_matrix" in path.read_text()] == ["pairs.py"]


def test_project_requires_torch_with_mps_and_actions_on_supported_node():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert tuple(map(int, re.findall(r"\d+", extras["torch"][0]))) >= (2, 10)
    action_versions = re.findall(
        r"uses: \S+@v(\d+)", (ROOT / ".github/workflows/ci.yml").read_text()
    )
    assert min(map(int, action_versions)) >= 6
