"""The allocation of cores and memory to trials on local threads."""

import time
from types import SimpleNamespace

import pytest
from conftest import write_config
from threadpoolctl import threadpool_info

import cofipoints
from cofipoints.experiment.execution import executors
from cofipoints.models.registry import find_method
from cofipoints.utils.system_limits import get_total_memory


@pytest.mark.parametrize(
    ("worker_count", "trial_count", "expected_threads"), [(8, 1, 8), (8, 3, 2), (2, 5, 1)]
)
def test_thread_executor_divides_cores_among_trials_and_limits_blas(
    monkeypatch, worker_count, trial_count, expected_threads
):
    def run_trial(trial, task, report_progress, thread_count):
        return thread_count, {pool["num_threads"] for pool in threadpool_info()}

    monkeypatch.setattr(executors, "run_trial", run_trial)
    trials = [SimpleNamespace(task_digest="task")] * trial_count
    actual = dict(executors.ThreadExecutor(worker_count).run_trials(trials, {"task": None}, print))
    assert actual == dict.fromkeys(range(trial_count), (expected_threads, {1}))


def test_scheduler_separates_trials_that_exceed_memory_together(monkeypatch):
    groups, run_trials = [], executors.ThreadExecutor.run_trials

    def record_group(self, trials, *arguments):
        groups.append(sorted(trial.method for trial in trials))
        return run_trials(self, trials, *arguments)

    monkeypatch.setattr(executors.ThreadExecutor, "run_trials", record_group)
    monkeypatch.setattr(find_method("ease"), "memory", lambda *_: 0.6 * get_total_memory())
    config = write_config({"poprank": {}, "ease": {}})
    grouped_summary = cofipoints.run(config, jobs=2)
    assert groups == [["ease"], ["ease"], ["ease", "poprank", "poprank", "poprank"]]
    assert grouped_summary.equals(cofipoints.run(config, jobs=1, fresh=True))


def test_scheduler_gives_all_cores_to_dominant_trial(monkeypatch):
    actual, run_trial = {}, executors.run_trial

    def record_thread_count(trial, task, report_progress, thread_count):
        actual[trial.method] = thread_count
        return run_trial(trial, task, report_progress, thread_count)

    monkeypatch.setattr(executors, "run_trial", record_thread_count)
    monkeypatch.setattr(find_method("ease"), "seconds", lambda *_: 100)
    methods = {"poprank": {}, "item-knn": {}, "ease": {}}
    cofipoints.run(write_config(methods, split={"copies": 1}), jobs=2)
    assert actual == {"poprank": 1, "item-knn": 1, "ease": 2}


def test_thread_executor_blocks_until_caller_consumes_results(monkeypatch):
    started_trials = []
    monkeypatch.setattr(executors, "run_trial", lambda trial, *_: started_trials.append(trial))
    trials = [SimpleNamespace(task_digest="task")] * 12
    for stored_count, _ in enumerate(
        executors.ThreadExecutor(2).run_trials(trials, {"task": None}, print)
    ):
        time.sleep(0.02)
        assert len(started_trials) - stored_count <= 3
    assert len(started_trials) == 12
