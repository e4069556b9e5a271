"""Commands on directories that releases 0.1.0 and 0.2.0 wrote."""

import hashlib
import json
import shutil
import uuid
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error, write_config
from file_helpers import read_directory

import cofipoints
from cofipoints.experiment.results.storage import (
    STORED_FILES,
    Results,
    load_search_results,
    load_trials,
)
from cofipoints.utils.file_manifest import MANIFEST_NAME, OutputDirectory

TEXT_SUFFIXES = (".csv", ".html", ".json", ".md", ".tex", ".yaml")
SAMPLE = ROOT / "tests/format-2/results"


def get_temporary_path(name):
    return Path("out", f".{uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)).hex}.7-0a1b2c3d.part")


@pytest.mark.parametrize("has_manifests", [False, True])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_committed_results_are_all_replaceable(newline, has_manifests):
    ignore = None if has_manifests else shutil.ignore_patterns(MANIFEST_NAME)
    directories = [path.parent for path in ROOT.glob("results/**/report.html")]
    directories += [path.parent for path in ROOT.glob("results/**/run.json")]
    assert directories
    for index, directory in enumerate(directories):
        copy = shutil.copytree(directory, Path(str(index)), ignore=ignore)
        for path in copy.rglob("*"):
            if path.suffix in TEXT_SUFFIXES:
                path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", newline))
        paths = [*copy.glob("[!.]*.*"), *copy.glob("tables/*")]
        names = [
            path.relative_to(copy).as_posix() for path in paths if path.name not in STORED_FILES
        ]
        assert OutputDirectory(copy).filter_replaceable(names) == names


@pytest.mark.parametrize("renamed_count", [0, 1, 2])
def test_journal_is_read_without_writing_and_applied_by_next_run(renamed_count):
    shutil.copytree(ROOT / "tests/format-1/results", "out")
    Path("out/study.csv").write_text("dataset,method,deleted\n")
    names = ["run.json", "chosen.json", "per-user.npz", "trials.csv", "summary.csv"]
    for index, name in enumerate(names):
        target = Path("out", name) if index < renamed_count else get_temporary_path(name)
        shutil.copy(SAMPLE / name, target)
    get_temporary_path("study.csv").with_suffix(".gone").touch()
    Path("out/.cofi-7-0a1b2c3d.ready").write_text(json.dumps([*names, "study.csv"]))
    before = read_directory("out")

    assert (
        Results.from_directory(Path("out")).serialize_files()
        == Results.from_directory(SAMPLE).serialize_files()
    )
    assert load_search_results(Path("out/chosen.json")) == load_search_results(
        SAMPLE / "chosen.json"
    )
    assert load_trials(Path("out")).equals(load_trials(SAMPLE))
    run_cli("check", "out", "--against", SAMPLE, "--tolerance", 0)
    assert read_directory("out") == before

    run_cli("run", write_config({"poprank": {}}), "--out", "out")
    (archive,) = Path("out/earlier").iterdir()
    assert (
        Results.from_directory(archive).serialize_files()
        == Results.from_directory(SAMPLE).serialize_files()
    )
    assert not [name for name in read_directory("out") if name.endswith((".part", ".ready"))]
    assert not Path("out/study.csv").exists()


def test_split_replaces_only_parts_in_split_checksums():
    Path("copy1-train").write_bytes(b"1 2\n")
    Path("copy1-test").write_bytes(b"1 3\n")
    digest = hashlib.sha256(b"1 2\n").hexdigest()
    Path(".split-checksums").write_text(
        "SHA-256 of the parts that cofi split wrote, format 1\n"
        f"copy1-train {digest}\ncopy1-test {digest}\n"
    )
    assert "copy1-test exists" in run_cli_expecting_error("split", "demo", "--out", ".")
    Path("copy1-test").unlink()
    run_cli("split", "demo", "--out", ".")
    assert Path("copy1-train").stat().st_size > 1000


@pytest.mark.parametrize("method", ["bpr", "ease"])
def test_export_replaces_export_without_manifest(method, clustered_interactions):
    cofipoints.fit(clustered_interactions[0], method, assess=False).export("out")
    Path("out", MANIFEST_NAME).unlink()
    cofipoints.fit(clustered_interactions[0], "bpr", factors=3, iterations=10, assess=False).export(
        "out"
    )
    assert len(pd.read_parquet("out/items.parquet")["vector"][0]) < 6
