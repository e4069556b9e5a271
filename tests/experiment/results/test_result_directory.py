"""The files that a run writes to a result directory, and the stored rows that it keeps."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, run_cli, run_cli_expecting_error, write_config

import cofipoints
from cofipoints.datasets.synthetic import timed_log
from cofipoints.experiment.execution.trial_store import lock_directory
from cofipoints.experiment.results.storage import Results, load_search_results

GRID = {"poprank": {}, "bpr": {"reg": [0.01, 0.1], "iterations": [100, 2000]}}
RESULT_DIRECTORY = Path("results/c")


def load_choices(directory=RESULT_DIRECTORY):
    return json.loads((directory / "chosen.json").read_text())["choices"]


def read_result_files():
    return {path.name: path.read_bytes() for path in RESULT_DIRECTORY.iterdir() if path.is_file()}


def test_run_summary_is_byte_identical_for_any_job_count():
    config = write_config(
        GRID
        | {"cofi-points-u": {"iterations": 500}, "neumf": {"epochs": 2}, "ease": {}, "ials": {}}
    )
    for jobs in (1, 2):
        run_cli("run", config, "--jobs", jobs, "--out", jobs)
    assert Path("1/summary.csv").read_bytes() == Path("2/summary.csv").read_bytes()
    summary, split_values = pd.read_csv("1/summary.csv"), pd.read_csv("1/copies.csv")
    assert list(summary.columns) == ["dataset", "method", "metric", "mean", "std"]
    assert list(summary["metric"][:5]) == [
        "precision@5",
        "recall@5",
        "f1@5",
        "ndcg@5",
        "one-call@5",
    ]
    np.testing.assert_allclose(
        summary["std"], split_values["value"].to_numpy().reshape(-1, 3).std(1, ddof=1), atol=2e-6
    )


def test_run_retrains_after_data_change_and_archives_old_results(clicks, pop_executed_trials):
    config = write_config(GRID, data={"path": clicks.name})
    run_cli("run", config)
    trial_count, before = len(pop_executed_trials()), (RESULT_DIRECTORY / "run.json").read_bytes()
    clicks.write_text(clicks.read_text() + "0,1\n")
    run_cli("run", config)
    assert len(pop_executed_trials()) == trial_count
    assert [path.read_bytes() for path in RESULT_DIRECTORY.glob("earlier/*/run.json")] == [before]


@pytest.mark.parametrize("learning_rates", [5, [5, 6]])
def test_run_writes_other_methods_when_one_fails(learning_rates):
    result = run_cli(
        "run",
        write_config({"poprank": {}, "mf": {"learning_rate": learning_rates, "iterations": 100}}),
        code=1,
    )
    assert "no trial succeeded for mf: training diverged" in result.stderr
    assert set(pd.read_csv(RESULT_DIRECTORY / "summary.csv")["method"]) == {"poprank"}


def test_partial_run_keeps_rows_of_other_methods():
    config = write_config(GRID | {"item-knn": {"shrink": [0, 9]}})
    run_cli("run", config, "--out", "complete")
    for method in ("item-knn", "poprank", "bpr"):
        run_cli("run", config, "--methods", method)
    for name in ("summary.csv", "copies.csv"):
        assert (RESULT_DIRECTORY / name).read_bytes() == Path("complete", name).read_bytes()
    assert (
        set(pd.read_csv(RESULT_DIRECTORY / "trials.csv")["method"])
        == set(load_choices())
        == {"bpr", "item-knn"}
    )


def test_run_drops_rows_that_do_not_match_config():
    def run_and_list_methods(config, *arguments, code=0):
        run_cli("run", config, *arguments, code=code)
        return set(pd.read_csv(RESULT_DIRECTORY / "summary.csv")["method"])

    run_and_list_methods(write_config({"poprank": {}, "ease": {"reg": 1}}))
    assert run_and_list_methods(
        write_config({"poprank": {}, "ease": {"reg": 2}}), "--methods", "poprank"
    ) == {"poprank"}
    run_and_list_methods(write_config({"ease": {}}, study={"reg": [1, 10]}))
    assert run_and_list_methods(write_config({"ease": {}}, study={"reg": [2]})) == {"ease[reg=2]"}
    assert not run_and_list_methods(
        write_config({"mf": {"learning_rate": 9, "iterations": 50}}), code=1
    )
    assert len(list(RESULT_DIRECTORY.glob("earlier/*/run.json"))) == 4


def test_resolved_config_reproduces_summary(clicks):
    run_cli("run", write_config(GRID, data={"path": clicks.name}))
    run_cli("run", RESULT_DIRECTORY / "resolved.yaml", "--out", "again")
    assert Path("again/summary.csv").read_bytes() == (RESULT_DIRECTORY / "summary.csv").read_bytes()


def test_run_rejects_locked_directory():
    with lock_directory(RESULT_DIRECTORY):
        assert "locked by another run" in run_cli_expecting_error("run", write_config(GRID))
    run_cli("run", "c.yaml")


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS])
def test_run_leaves_results_unchanged_after_write_error(error_number, monkeypatch):
    run_cli("run", write_config({"poprank": {}}))
    before = read_result_files()

    def raise_os_error(_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", raise_os_error)
    assert os.strerror(error_number) in run_cli_expecting_error(
        "run", write_config({"poprank": {}, "ease": {}})
    )
    assert read_result_files() == before


def test_run_advises_deleting_damaged_store():
    run_cli("run", write_config({"poprank": {}}))
    next(RESULT_DIRECTORY.glob(".store/*.sqlite")).write_text(
        "not a database, though long enough to be read as one" * 9
    )
    assert "delete it" in run_cli_expecting_error("run", "c.yaml")


def test_refit_trains_on_training_and_validation_sets(clustered_interactions):
    run_cli("split", "demo", "--out", ".")
    summary = cofipoints.run(
        write_config(
            {"item-knn": {}}, split={"copies": 1, "refit": True}, k=[5, 10], metrics=["map", "auc"]
        )
    )
    Path("both").write_text(Path("copy1-train").read_text() + Path("copy1-valid").read_text())
    expected = cofipoints.fit("both", "item-knn").evaluate("copy1-test", [5, 10], ["map", "auc"])
    assert dict(zip(summary["metric"], summary["mean"], strict=True)) == pytest.approx(expected)


def test_fresh_rerun_leaves_files_byte_identical():
    run_cli("run", write_config(GRID))
    before = read_result_files()
    run_cli("run", "c.yaml", "--fresh")
    assert read_result_files() == before


def test_partial_run_marks_rows_of_other_version_as_stale(monkeypatch):
    def list_stale_rows():
        return [
            name
            for name, row in Results.from_directory(RESULT_DIRECTORY).run.rows.items()
            if row.is_stale
        ]

    run_cli("run", write_config({"poprank": {}, "ease": {}}))
    run_cli("run", "c.yaml", "--methods", "poprank")
    assert not list_stale_rows()
    monkeypatch.setattr(cofipoints.Method, "implementation_version", 99)
    assert "another version of the code" in run_cli("run", "c.yaml", "--methods", "poprank").stderr
    assert list_stale_rows() == ["ease"]
    run_cli("run", "c.yaml")
    assert not list_stale_rows()


def test_run_merges_into_format_1_directory():
    shutil.copytree(ROOT / "tests/format-1/results", RESULT_DIRECTORY)
    before = Results.from_directory(RESULT_DIRECTORY).run.rows
    run_cli("run", "demo", "--out", RESULT_DIRECTORY, "--methods", "poprank")
    after = Results.from_directory(RESULT_DIRECTORY).run.rows
    assert {name: row.figures for name, row in after.items()} == {
        name: row.figures for name, row in before.items()
    }
    assert [name for name, row in after.items() if not row.is_stale] == ["poprank"]


def test_results_load_format_2_directory():
    sample = ROOT / "tests/format-2/results"
    results = Results.from_directory(sample)
    pd.testing.assert_frame_equal(
        results.summarize_metrics(), pd.read_csv(sample / "summary.csv"), atol=1e-6
    )
    row = results.run.rows["bpr-small"]
    assert (row.method, results.run.spread, len(row.train_seconds)) == ("bpr", "seeds", 2)
    assert row.choice.curve and "ignored the times" in row.notes
    assert run_cli("report", sample, "--out", "report") and Path("report/report.html").exists()


@pytest.mark.parametrize("name", ["summary.csv", "trials.csv", "table.md", "run.json"])
@pytest.mark.parametrize("is_input", [False, True])
def test_run_does_not_overwrite_user_files(name, is_input, clicks, pop_executed_trials):
    shutil.copy(clicks, name)
    config = write_config(GRID, data={"path": name if is_input else clicks.name})
    assert name in run_cli_expecting_error("run", config, "--out", ".")
    assert Path(name).read_bytes() == clicks.read_bytes() and not pop_executed_trials()


def test_dataset_list_writes_one_directory_each_and_combined_report(clicks):
    config = write_config(
        {"poprank": {}, "ease": {"reg": [1, 100]}},
        data=["demo", {"path": clicks.name}],
        overrides={"clicks": {"methods": {"ease": {"reg": 3}}, "split": {"copies": 1}}},
    )
    assert list(cofipoints.tune(config)["dataset"].unique()) == ["demo"]
    summary = cofipoints.run(config)
    assert Results.from_directory(RESULT_DIRECTORY / "clicks").run.rows["ease"].settings == [
        {"reg": 3}
    ]
    expected = cofipoints.run(write_config({"poprank": {}, "ease": {"reg": [1, 100]}}, "alone"))
    pd.testing.assert_frame_equal(summary[summary["dataset"] == "demo"], expected)
    html = (RESULT_DIRECTORY / "report/report.html").read_text()
    assert "demo (synthetic)" in html and "clicks.csv" in html


def test_seed_list_gives_same_metrics_as_separate_runs():
    def compute_ndcg(seed):
        methods = {"small": {"method": "bpr", "label": "A & B", "iterations": 100}}
        cofipoints.run(write_config(methods, seed=seed, split={"copies": 1}))
        row = Results.from_directory(RESULT_DIRECTORY).run.rows["small"]
        assert (row.method, row.label) == ("bpr", "A & B")
        return row.figures["ndcg@5"]

    first, second = compute_ndcg([3, 4])
    assert Results.from_directory(RESULT_DIRECTORY).run.spread == "seeds"
    assert compute_ndcg(3) == [first] != compute_ndcg(4) == [second]


def test_external_baseline_has_same_metrics_as_method_that_generated_it():
    methods = {"external": {"lists": "out/copy{copy}.csv"}, "item-knn": {}}
    run_cli("split", config := write_config(methods, split={"copies": 2}), "--out", "out")
    for split_number in (1, 2):
        recommendations = cofipoints.fit(f"out/copy{split_number}-train", "item-knn").recommend(k=5)
        recommendations.to_csv(f"out/copy{split_number}.csv", index=False)
    summary = cofipoints.run(config).set_index(["method", "metric"])["mean"]
    assert list(summary.index.unique(0)) == ["external", "item-knn"]
    assert list(summary["external"]) == pytest.approx(list(summary["item-knn"]))


def test_run_reports_ignored_columns():
    timed_log(60, 40).to_csv("log.csv", index=False)
    data = {"path": "log.csv", "weight": "quantity", "time": "time"}
    config = write_config({"poprank": {}}, data=data, split={"at": "2025-10-01"})
    assert "ignored the weights: poprank" in run_cli("run", config).stderr
    assert Results.from_directory(RESULT_DIRECTORY).run.rows["poprank"].notes[-2:] == [
        "ignored the times",
        "ignored the weights",
    ]
    run_cli("run", RESULT_DIRECTORY / "resolved.yaml", "--out", "again")
    assert Path("again/summary.csv").read_bytes() == (RESULT_DIRECTORY / "summary.csv").read_bytes()
    with_times, without_times = (
        run_cli("run", write_config({"poprank": {}}, data=keys), "--dry-run").stderr
        for keys in (data, {"path": "log.csv", "weight": "quantity"})
    )
    assert with_times.count("time") > without_times.count("time")  # a message on the unused key


def test_run_reports_dataset_and_error_when_all_methods_fail():
    config = write_config({"mf": {"learning_rate": 9, "iterations": 50}}, data=["demo"])
    assert "mf on demo: training diverged" in run_cli("run", config, code=1).stderr


def test_report_rejects_per_user_file_of_other_run():
    run_cli("run", write_config({"poprank": {}}), "--out", "other")
    run_cli("run", write_config({"ease": {}}))
    shutil.copy("other/per-user.npz", RESULT_DIRECTORY)
    assert "per-user.npz is damaged" in run_cli_expecting_error("report", RESULT_DIRECTORY)


@pytest.mark.parametrize("name", ["ials", "external: v2"])
def test_partial_run_keeps_external_baseline_only_if_file_is_unchanged(name, clicks):
    def run_and_list_rows(*arguments):
        run_cli("run", "c.yaml", *arguments)
        return list(Results.from_directory(RESULT_DIRECTORY).run.rows)

    methods = {name: {"lists": "lists.csv"}, "poprank": {}}
    write_config(methods, data={"path": clicks.name}, split={"copies": 1})
    Path("lists.csv").write_text("user,item,rank\n0,4,1\n")
    assert run_and_list_rows() == run_and_list_rows("--methods", "poprank") == [name, "poprank"]
    Path("lists.csv").write_text("user,item,rank\n0,8,1\n")
    assert run_and_list_rows("--methods", "poprank") == ["poprank"]


def test_partial_run_drops_rows_with_other_per_user_metric():
    methods = {"poprank": {}, "item-knn": {}}
    run_cli("run", write_config(methods, metrics=["auc"], k=5))
    run_cli("run", write_config(methods, metrics=["auc"], k=40), "--methods", "poprank")
    assert set(pd.read_csv(RESULT_DIRECTORY / "summary.csv")["method"]) == {"poprank"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("report_arguments", "report"),
    [
        ([RESULT_DIRECTORY], RESULT_DIRECTORY / "report"),
        (["results"], Path("results/report")),
        ([RESULT_DIRECTORY, "--out", RESULT_DIRECTORY], RESULT_DIRECTORY),
    ],
)
def test_run_regenerates_existing_report(report_arguments, report, write_custom_method):
    write_custom_method(1)
    run_cli("run", write_config({"custom:Custom": {}}, split={"copies": 1}))
    run_cli("report", *report_arguments)
    old_table = (report / "tables/c-results.tex").read_text()
    write_custom_method(-1)
    summary = cofipoints.run("c.yaml")
    table = (report / "tables/c-results.tex").read_text()
    assert f"{summary['mean'][0]:.4f}" in table and table != old_table


@pytest.mark.slow
def test_run_regenerates_report_without_manifest_and_deletes_obsolete_files():
    config = write_config({"ease": {}}, split={"copies": 1}, study={"reg": [1, 10]})
    run_cli("run", config)
    run_cli("report", RESULT_DIRECTORY)
    (RESULT_DIRECTORY / "report/.cofi-manifest.json").unlink()
    run_cli("run", write_config({"ease": {}}, split={"copies": 1}, study={"reg": [1, 77]}))
    assert ",77," in (RESULT_DIRECTORY / "report/study-reg.csv").read_text()
    run_cli("run", write_config({"poprank": {}}, split={"copies": 1}))
    assert not [*RESULT_DIRECTORY.glob("study*"), *RESULT_DIRECTORY.glob("report/**/study*")]


def test_run_leaves_report_of_other_results_unchanged():
    run_cli("report", ROOT / "tests/format-1/results", "--out", "results/report")
    before = Path("results/report/report.html").read_bytes()
    assert "Regenerated" not in run_cli("run", write_config({"poprank": {}})).stderr
    assert Path("results/report/report.html").read_bytes() == before


def test_run_reports_bundled_choices():
    run_cli("tune", write_config(GRID), "--out", "tuned")
    Path("chosen").mkdir()
    shutil.copy("tuned/chosen.json", "chosen/c.json")
    assert "the hyperparameters of bpr are those bundled" in run_cli("run", "c.yaml").stderr


def test_upgrade_format_fills_in_method_of_format_1_search_results():
    sample = ROOT / "tests/format-1/results"
    choices = load_search_results(sample / "chosen.json")
    rows = Results.from_directory(sample).run.rows
    assert choices
    for name, choice in choices.items():
        assert choice.method == rows[name].choice.method == rows[name].method


def test_run_describes_experimental_setup(clicks):
    split = {"copies": 2, "test": 0.2, "min_user_pairs": 3, "refit": True}
    methods = {"ease": {"reg": [1, 100]}}
    cofipoints.run(write_config(methods, data={"path": clicks.name}, split=split))
    actual = " ".join(Results.from_directory(RESULT_DIRECTORY).run.description)
    for expected in (
        "so that each user has interactions with at least 3 items. The test set is ",
        "refitted on the training and validation sets",
        "repeated on 2 splits",
        "excluding those in the user's history",
        "grid search to maximize ndcg@5 on the validation set, averaged over the splits.",
    ):
        assert expected in actual
