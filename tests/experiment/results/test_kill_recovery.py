"""The state of result, split and export directories after a kill at each file operation."""

import itertools
import shutil
from pathlib import Path

import pytest
from conftest import run_cli, write_config
from file_helpers import read_directory, run_with_kill

import cofipoints
from cofipoints.api.split_export import write_splits
from cofipoints.experiment.results.storage import Results, load_search_results, load_trials

pytestmark = pytest.mark.slow


def load_rows(directory):
    """Return each row of a result directory with its metric values and its per-user values."""
    results = Results.from_directory(directory)
    return {
        (name, str(row.figures), results.per_user[name].tobytes())
        for name, row in results.run.rows.items()
    }


def iterate_killed_directories(write_output):
    """Yield a copy of `old` for each step at which `write` can be killed."""
    for step in itertools.count():
        directory = shutil.copytree("old", Path(f"killed-{step}"))
        if not run_with_kill(lambda: write_output(directory), step):
            break
        yield directory
    assert step > 10


@pytest.mark.parametrize("changed_keys", [{}, {"split": {"copies": 1, "seed": 1, "test": 0.1}}])
def test_run_loses_no_result_and_resumes_to_same_bytes(changed_keys, clicks):
    keys = {"data": {"path": clicks.name}, "split": {"copies": 1}}
    methods = {"poprank": {}, "item-knn": {"shrink": [0, 9]}, "ease": {"reg": [1, 2]}}
    cofipoints.run(write_config(methods, **keys), out="old")
    config = write_config(methods | {"ease": {"reg": [900, 999]}}, **keys | changed_keys)
    shutil.copytree("old", "new")
    cofipoints.run(config, out="new", methods=["ease"])
    shutil.copytree("new/.store", "old/.store", dirs_exist_ok=True)  # for equal training times
    old_rows, new_rows = load_rows(Path("old")), load_rows(Path("new"))
    assert len(old_rows & new_rows) == (0 if changed_keys else 2)

    def run_config(directory):
        cofipoints.run(config, out=directory, methods=["ease"])

    for directory in iterate_killed_directories(run_config):
        before, rows = read_directory(directory), load_rows(directory)
        archived_rows = [load_rows(path.parent) for path in directory.glob("earlier/*/run.json")]
        assert old_rows & new_rows <= rows <= old_rows | new_rows
        assert old_rows <= rows.union(*archived_rows)
        choices = load_search_results(directory / "chosen.json")
        assert choices in [
            load_search_results(Path(name, "chosen.json")) for name in ("old", "new")
        ]
        assert any(load_trials(directory).equals(load_trials(Path(n))) for n in ("old", "new"))
        assert read_directory(directory) == before
        run_config(directory)
        assert read_directory(directory) == read_directory("new")


def assert_no_mixed_files(write_output):
    write_output(Path("new"))
    for directory in iterate_killed_directories(write_output):
        files = {item for item in read_directory(directory).items() if item[0][0] != "."}
        assert any(files <= read_directory(name).items() for name in ("old", "new"))
        write_output(directory)
        assert read_directory(directory) == read_directory("new")


def test_split_never_leaves_parts_of_two_splits():
    run_cli("split", write_config({"poprank": {}}, split={"copies": 1}), "--out", "old")
    config = write_config({"poprank": {}}, split={"copies": 1, "seed": 1})
    assert_no_mixed_files(lambda out: write_splits(config, out, None, cofipoints.Watcher()))


def test_export_never_leaves_vectors_of_two_models(clustered_interactions):
    cofipoints.fit(clustered_interactions[0], "bpr", iterations=10, seed=1).export("old")
    assert_no_mixed_files(cofipoints.fit(clustered_interactions[0], "bpr", iterations=10).export)
