"""`Writer`: overwrite protection, and atomic replacement of single files."""

import errno
import ntpath
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from cofipoints.errors import CofiError
from cofipoints.utils import file_writer
from cofipoints.utils.file_manifest import OutputDirectory
from cofipoints.utils.file_writer import Writer, get_relative_path

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and devices")


def can_overwrite(path):
    return path.read_text() in ("old", "new")


def write_file(path, inputs=()):
    with Writer(inputs).open_atomic(Path(path), can_overwrite) as file:
        file.write(b"new")


def write_in_directory(name):
    OutputDirectory(Path(), can_overwrite=can_overwrite).write_files({name: "new"})


def read_files(directory):
    return {path.name: path.read_text() for path in Path(directory).iterdir()}


@requires_posix
@pytest.mark.parametrize("out", ["data/in", "missing/../data/in", "soft", "hard", "linked/in"])
@pytest.mark.parametrize("input_path", ["data/in", "soft", "hard"])
def test_open_rejects_input_under_any_path(input_path, out):
    Path("data").mkdir()
    Path("data/in").write_text("old")
    Path("soft").symlink_to("data/in")
    Path("hard").hardlink_to("data/in")
    Path("linked").symlink_to("data")
    with pytest.raises(CofiError, match="is the input"):
        write_file(out, [input_path])
    assert Path(out).resolve().read_text() == "old"


def test_open_rejects_only_existing_files_of_input_directory():
    write_file("parts/1")
    with pytest.raises(CofiError, match="is the input"):
        write_file("parts/1", ["parts"])
    write_file("parts/2", ["parts", "missing"])
    assert read_files("parts") == {"1": "new", "2": "new"}


def test_open_replaces_empty_file_and_rejects_foreign_file():
    Path("notes").write_text("foreign")
    Path("empty").touch()
    with pytest.raises(CofiError, match="notes exists, and is not a file that this command"):
        write_file("notes")
    write_file("empty")
    assert read_files(".") == {"notes": "foreign", "empty": "new"}


@pytest.mark.parametrize(
    ("out", "expected_message"),
    [
        ("directory", "it is a directory"),
        ("file/below", "file is not a directory"),
        ("x" * 300, "too long"),
        ("missing/" + "x" * 300, "too long"),
        ("missing/" + "x" * 300 + "/file", "too long"),
    ],
)
def test_check_rejects_unwritable_path(out, expected_message):
    Path("directory").mkdir()
    Path("file").touch()
    with pytest.raises(CofiError, match=expected_message):
        Writer().check_writable(Path(out), can_overwrite)


@requires_posix
@pytest.mark.parametrize("write", [write_file, write_in_directory])
def test_replace_file_keeps_mode_and_symbolic_link(write):
    Path("targets").mkdir()
    Path("targets/existing").write_text("old")
    Path("targets/existing").chmod(0o600)
    Path("link").symlink_to("targets/existing")
    Path("dangling").symlink_to("targets/missing")
    write("link")
    write("dangling")
    assert Path("link").is_symlink() and Path("dangling").is_symlink()
    assert read_files("targets") == {"existing": "new", "missing": "new"}
    assert stat.S_IMODE(Path("targets/existing").stat().st_mode) == 0o600


@requires_posix
def test_open_appends_to_pipe_and_file_descriptor():
    os.mkfifo("pipe")
    descriptor = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file("pipe")
    assert os.read(descriptor, 9) == b"new" and Path("pipe").is_fifo()
    os.close(descriptor)
    Path("log").write_text("earlier ")
    with Path("log").open("a") as log:  # as with --out /dev/stdout >> log
        write_file(f"/dev/fd/{log.fileno()}")
    assert Path("log").read_text() == "earlier new"


def test_open_keeps_old_file_and_deletes_temporary_file_after_error():
    Path("a").write_text("old")
    with (
        pytest.raises(CofiError, match="cannot write a: No space"),
        Writer().open_atomic(Path("a"), can_overwrite) as file,
    ):
        file.write(b"partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_files(".") == {"a": "old"}


def test_relative_path_is_absolute_only_across_windows_drives(monkeypatch):
    assert get_relative_path("data/a.csv", "results/c") == "../../data/a.csv"
    monkeypatch.setattr(file_writer, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert get_relative_path(r"C:\data\a.csv", r"C:\results") == "../data/a.csv"
    assert get_relative_path(r"D:\data\a.csv", r"C:\results") == "D:/data/a.csv"
