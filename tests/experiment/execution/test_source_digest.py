"""The inputs that do and do not affect the source digest of a custom method."""

import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

from cofipoints.experiment.execution import source_digest
from cofipoints.experiment.execution.source_digest import compute_digest, compute_source_digest

PROJECT_FILES = {
    "project/__init__.py": "",
    "project/sibling.py": "",
    "project/deep/__init__.py": "",
    "project/deep/nested.py": "def import_sibling():\n    from .. import sibling",
    "project/bare/inner/leaf.py": "",
    "utility.py": "",
    "unused.py": "",
}


@pytest.fixture
def write_and_hash(tmp_path, monkeypatch):
    """A function that writes files and hashes project.method as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def clear_caches():
        for name in [name for name in sys.modules if name.split(".")[0] in ("project", "utility")]:
            del sys.modules[name]
        compute_source_digest.cache_clear()
        source_digest._get_library_version.cache_clear()
        source_digest._initial_file_digests.clear()
        invalidate_caches()

    def write_files(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode())
        clear_caches()
        return compute_source_digest(
            import_module("project.method").__name__, include_libraries=True
        )

    yield write_files
    clear_caches()


def build_project(statement):
    return PROJECT_FILES | {"project/method.py": f"def ranker():\n    {statement}\n"}


@pytest.mark.parametrize(
    ("statement", "dependency"),
    [
        ("import utility", "utility.py"),
        ("from utility import SIGN", "utility.py"),
        ("importlib.import_module('utility')", "utility.py"),
        ("from . import sibling", "project/sibling.py"),
        ("from .deep.nested import import_sibling", "project/sibling.py"),
        ("import project.deep.nested", "project/deep/__init__.py"),
        ("from project.bare.inner import leaf", "project/bare/inner/leaf.py"),
        ("from .... import nowhere; import missing.module", "project/__init__.py"),
    ],
)
def test_source_digest_includes_dependency_for_each_import_form(
    write_and_hash, statement, dependency
):
    before = write_and_hash(build_project(statement))
    assert write_and_hash({"unused.py": "SIGN = -1"}) == before
    assert write_and_hash({dependency: "SIGN = -1"}) != before


def test_source_digest_ignores_line_endings_and_loaded_modules(write_and_hash):
    before = write_and_hash(files := build_project("import utility, colorsys"))
    assert "utility" not in sys.modules
    assert (
        write_and_hash({name: text.replace("\n", "\r\n") for name, text in files.items()}) == before
    )
    import_module("utility")
    compute_source_digest.cache_clear()
    assert compute_source_digest("project.method", include_libraries=True) == before


def test_source_digest_includes_dependency_with_syntax_error(write_and_hash):
    assert write_and_hash(build_project("import utility")) != write_and_hash(
        {"utility.py": "def ("}
    )


def test_source_digest_is_process_specific_after_edit_during_process(write_and_hash):
    before = write_and_hash(build_project("import utility"))
    Path("utility.py").write_text("SIGN = -1")
    compute_source_digest.cache_clear()
    assert compute_source_digest("project.method", include_libraries=True) not in (
        before,
        write_and_hash({}),
    )


@pytest.mark.parametrize("directory", ["dist-packages", "site-packages"])
def test_source_digest_includes_installed_library_by_version_only(
    write_and_hash, monkeypatch, tmp_path, directory
):
    monkeypatch.syspath_prepend(tmp_path / directory)
    source, metadata = f"{directory}/tool/__init__.py", f"{directory}/tool-1.dist-info/METADATA"
    before = write_and_hash(
        build_project("import tool") | {source: "", metadata: "Name: tool\nVersion: 1"}
    )
    assert write_and_hash({source: "PATCHED = True"}) == before
    assert write_and_hash({metadata: "Name: tool\nVersion: 2"}) != before


def test_source_digest_is_constant_for_built_in_methods():
    module = import_module("cofipoints.models.sgd.bpr").__name__
    assert compute_source_digest(module) == compute_digest({})
