"""Stored keys depend on the data and on declared versions, never on this package's source text."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import COFI, ROOT, write_config

import cofipoints
from cofipoints.experiment.execution import versions
from cofipoints.experiment.execution.trial import Trial
from cofipoints.splitting.evaluation_task import EvaluationTask, PredictionSetting


@pytest.mark.slow
def test_tune_reuses_every_trial_after_a_comment_is_added_to_the_package():
    for directory in ("cofipoints", "configs", "data"):
        shutil.copytree(ROOT / directory, directory)
    command = [*COFI, "tune", write_config({"own-frequent": {}, "ease": {"reg": [10, 100]}})]
    options = {"env": os.environ | {"PYTHONPATH": "."}, "capture_output": True, "text": True}
    assert "6 done (0 from the store)" in subprocess.run(command, **options).stderr
    for module in ("errors.py", "models/base.py", "models/linear/ease.py"):
        with Path("cofipoints", module).open("a") as source:
            source.write("# a comment\n")
    assert "6 done (6 from the store)" in subprocess.run(command, **options).stderr


def test_get_implementation_version_uses_library_versions_for_custom_methods_only(
    write_custom_method, monkeypatch
):
    write_custom_method(1)
    monkeypatch.syspath_prepend(".")
    before = [versions.get_implementation_version(name) for name in ("bpr", "custom:Custom")]
    monkeypatch.setattr(versions, "get_library_versions", lambda: {"numba": "another"})
    assert versions.get_implementation_version("bpr") == before[0]
    assert versions.get_implementation_version("custom:Custom") != before[1]


def test_task_digest_equals_that_of_release_0_2():
    events = cofipoints.read(cofipoints.timed_log(users=20, items=20), weight="quantity")
    is_train = events.pairs.event_columns.times < 1_760_000_000 * 10**9
    task = EvaluationTask.from_events(
        events.apply_event_mask(is_train),
        events.apply_event_mask(~is_train),
        PredictionSetting(True, "cutoff"),
    )
    assert task.digest == "48e798ec52eb30885e4fe88151d510296ce18203b2ba4bf7dc900c87c9179294"


def test_compute_cache_key_is_stable():
    trial = Trial("bpr", {"reg": 0.1}, (10,), "task", 0, ("ndcg@5",))
    assert trial.compute_cache_key("1.1") == "bdc94511eb814223edd141c428aff1ec"
