"""`--reuse`: loading trial results from other result directories."""

from pathlib import Path

import pytest
from conftest import run_cli, run_cli_expecting_error, write_config

import cofipoints
from cofipoints.experiment.execution import executors

BPR = {"bpr": {"iterations": 100}}


@pytest.mark.slow
def test_reuse_trains_only_missing_trials_and_gives_same_metrics(monkeypatch):
    run_cli("run", write_config(BPR, "main"))
    reused_files = {
        path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()
    }
    study = write_config(BPR, "study", study={"factors": [10, 20]})
    expected = cofipoints.run(study, out="alone")
    trained_factors, run_trial = set(), executors.run_trial

    def record_factors(trial, *arguments):
        trained_factors.add(trial.params["factors"])
        return run_trial(trial, *arguments)

    monkeypatch.setattr(executors, "run_trial", record_factors)
    run_cli("run", study, "--reuse", "results")
    assert trained_factors == {10}
    assert cofipoints.run(study).equals(expected) and trained_factors == {
        10
    }  # the reused trials were copied
    assert all(path.read_bytes() == content for path, content in reused_files.items())
    run_cli("run", study, "--reuse", "results", "--fresh")
    assert trained_factors == {10, 20}


def test_reuse_rejects_missing_directory():
    assert "absent is not a directory" in run_cli_expecting_error(
        "run", write_config(BPR), "--reuse", "absent"
    )


def test_reuse_reports_only_damaged_store():
    config = write_config(BPR)
    for out in ("shared/good", "shared/bad", "local"):
        run_cli("run", config, "--out", out)
    Path("shared/bad/.store/trials-2.sqlite").write_bytes(b"junk" * 1000)
    messages = run_cli("run", config, "--out", "new", "--reuse", "shared").stderr
    assert f"{Path('shared/bad')} cannot be read" in messages and "good" not in messages
    with Path("local/.store/trials-2.sqlite").open("r+b") as file:
        file.seek(4096)  # after the schema page, so that only a query detects the damage
        file.write(b"\xff" * 16_384)
    assert str(Path("local/.store")) in run_cli_expecting_error(
        "run", config, "--out", "local", "--reuse", "shared"
    )
