"""`OutputDirectory`: ownership by manifest, and the state after a kill."""

import itertools
import os
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from file_helpers import read_directory

from cofipoints.errors import CofiError
from cofipoints.utils.file_manifest import MANIFEST_NAME, OutputDirectory, load_manifest
from cofipoints.utils.file_writer import Writer

OLD = {"a": b"old\na", "nested/b": b"old b", "stale": b"old stale"}
NEW = {"a": b"new a", "nested/b": b"new b", "c": b"new c", "stale": None}
DIRECTORY = OutputDirectory(Path("out"))


@pytest.mark.parametrize("content", ["new", None])
def test_write_files_changes_nothing_if_one_file_is_foreign(content):
    Path("notes").write_text("foreign")
    with pytest.raises(CofiError, match="notes exists, and is not a file that this command"):
        OutputDirectory(Path()).write_files({"first": "new", "notes": content})
    assert list(Path().iterdir()) == [Path("notes")] and Path("notes").read_text() == "foreign"


def test_write_files_rejects_edited_output():
    DIRECTORY.write_files(OLD)
    Path("out/a").write_text("edited")
    with pytest.raises(CofiError, match="was edited"):
        DIRECTORY.write_files(NEW)
    assert Path("out/a").read_text() == "edited"


def test_write_files_rejects_input_with_unchanged_content():
    DIRECTORY.write_files(OLD)
    with pytest.raises(CofiError, match="is the input"):
        OutputDirectory(Path("out"), Writer(["out/a"])).write_files(OLD)


def test_write_files_accepts_crlf_checkout():
    DIRECTORY.write_files(OLD)
    for path in Path("out/a"), Path("out", MANIFEST_NAME):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    DIRECTORY.write_files(NEW)
    assert Path("out/a").read_bytes() == NEW["a"]


def test_load_manifest_reads_format_1_sample():
    shutil.copytree(ROOT / "tests/manifest-1/report", "out")
    assert load_manifest(Path("out")).sources == [".."]
    names = ["table.md", "tables/a.tex", "foreign.txt"]
    assert DIRECTORY.filter_replaceable(names) == ["table.md", "tables/a.tex"]


@pytest.mark.parametrize(
    ("text", "expected_message"), [("{", "damaged; delete it"), ('{"format": 2}', "upgrade")]
)
def test_load_manifest_rejects_damaged_or_later_format(text, expected_message):
    Path(MANIFEST_NAME).write_text(text)
    with pytest.raises(CofiError, match=expected_message):
        load_manifest(Path())


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("next_contents", [NEW, OLD | {"c": None}])
def test_write_files_leaves_whole_files_and_can_be_rerun_after_kill_at_any_step(next_contents):
    def write_until_killed(directory, kill_step):
        steps = itertools.count()

        def wrap_operation(operation):
            return lambda *args: os._exit(1) if next(steps) == kill_step else operation(*args)

        os.fsync, os.replace, os.unlink = map(wrap_operation, (os.fsync, os.replace, os.unlink))
        directory.write_files(NEW)
        os._exit(0)

    DIRECTORY.write_files(next_contents)
    for step in itertools.count():
        directory = OutputDirectory(Path(str(step)))
        directory.write_files(OLD)
        if not (child_id := os.fork()):
            try:
                write_until_killed(directory, step)
            finally:
                os._exit(2)
        status = os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])
        actual = read_directory(directory.path)
        assert all(actual.get(name) in (OLD.get(name), NEW[name]) for name in NEW)
        directory.write_files(next_contents)
        assert read_directory(directory.path) == read_directory("out")
        if status != 1:
            break
    assert status == 0 and step > 15
