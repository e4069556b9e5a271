"""The output files of `recommend`, `similar` and `export`."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import run_cli, run_cli_expecting_error

import cofipoints
from cofipoints.models.registry import DEFAULT_METHOD
from cofipoints.serving import result_table

UNUSUAL_IDS = ["=1+1", "@SUM(A1)", "-2+3|x", "<b>x</b>", 'say "a,b"', "007", "中"]
TITLES = ['=HYPERLINK("x")', "two\nlines", "<script>", "+cmd|' /C calc'!A0", "", "1.50", "\x1b[2J"]


def parse_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.fixture
def model(clustered_interactions):
    model = cofipoints.fit(clustered_interactions[0], "bpr", iterations=200)
    model.save("m.npz")
    return model


@pytest.mark.parametrize("method", sorted({DEFAULT_METHOD, "ease"}))
def test_outputs_preserve_ids_and_titles_as_text(method):
    rows = [
        (user, UNUSUAL_IDS[(n + step) % 7])
        for n, user in enumerate(UNUSUAL_IDS)
        for step in range(3)
    ]
    cofipoints.fit(pd.DataFrame(rows, columns=["user", "item"]), method).save("m.npz")
    pd.DataFrame({"item": UNUSUAL_IDS, "=title": TITLES}).to_csv("titles.csv", index=False)
    for command, id_column in [(["recommend", "--explain"], "item"), (["similar"], "similar")]:
        command = [*command, "m.npz", "--items", "titles.csv"]
        escaped, raw = (parse_csv(run_cli(*command, *flags).stdout) for flags in ([], ["--raw"]))
        formulas = {*UNUSUAL_IDS[:3], TITLES[0], TITLES[3], "=title"}
        assert escaped == [
            [f"'{cell}" if cell in formulas else cell for cell in row] for row in raw
        ]
        run_cli(*command, "--out", f"{id_column}.parquet")
        expected = set(zip(UNUSUAL_IDS, TITLES, strict=True))
        for results in (
            pd.read_parquet(f"{id_column}.parquet"),
            pd.DataFrame(raw[1:], columns=raw[0]),
        ):
            assert (
                set(zip(results[id_column], results["=title"].fillna(""), strict=True)) == expected
            )
    run_cli("export", "m.npz", "--out", "vectors")
    assert set(pd.read_parquet("vectors/items.parquet")["item"]) == set(UNUSUAL_IDS)


def test_batched_cli_output_equals_write_lists(model, monkeypatch):
    titles = pd.DataFrame({"item": range(60), "title": [f"No. {n}" for n in range(60)], "score": 1})
    titles.to_csv("titles.csv", index=False)
    results = model.recommend(explain=True, items=titles, watcher=cofipoints.Watcher())
    assert list(results) == [
        "user",
        "rank",
        "item",
        "score",
        "because",
        "title",
        "item_score",
        "because_title",
        "because_score",
    ]
    assert (results["title"].isna() == (results["item"] >= 60)).all()
    monkeypatch.setattr(result_table, "_MAX_BATCH_ROWS", 1024)
    for suffix, read_file in {"csv": pd.read_csv, "parquet": pd.read_parquet}.items():
        cofipoints.write_lists(results, f"api.{suffix}")
        run_cli(
            "recommend", "m.npz", "--explain", "--items", "titles.csv", "--out", f"cli.{suffix}"
        )
        assert read_file(f"cli.{suffix}").equals(read_file(f"api.{suffix}"))
        assert read_file(f"cli.{suffix}")["because"].tolist() == results["because"].tolist()


def test_explain_leaves_because_empty_for_unknown_user(model):
    rows = parse_csv(run_cli("recommend", "m.npz", "--user", 5, "--user", "x", "--explain").stdout)
    assert all(row[4].isdigit() for row in rows if row[0] == "5")
    assert {row[4] for row in rows if row[0] == "x"} == {""}


def test_outputs_never_replace_inputs_or_other_file_types(model, clicks):
    run_cli("recommend", "m.npz", "--out", "recs.csv")
    Path("vectors").mkdir()
    pd.read_csv(clicks).to_parquet("vectors/items.parquet")
    Path("other.csv").write_bytes(clicks.read_bytes())
    np.savez("arrays.npz", header=np.ones(3))
    original_content = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "is the input" in run_cli_expecting_error(
        "recommend", "m.npz", "--history", "recs.csv", "--out", "recs.csv"
    )
    for command in [
        ["recommend", "m.npz", "--out", clicks],
        ["similar", "m.npz", "--out", "vectors/items.parquet"],
        ["export", "m.npz", "--out", "vectors"],
        ["fit", clicks, "--out", "other.csv"],
        ["fit", clicks, "--out", "arrays.npz"],
    ]:
        assert "exists" in run_cli_expecting_error(*command)
    with pytest.raises(cofipoints.CofiError, match="exists"):
        model.save(clicks)
    assert ".csv or .parquet" in run_cli_expecting_error("recommend", "m.npz", "--out", "recs.xlsx")
    assert original_content == {path: path.read_bytes() for path in Path().rglob("*.*")}
    run_cli("recommend", "m.npz", "-k", 1, "--out", "recs.csv")
    assert len(pd.read_csv("recs.csv")) == 300


def test_export_inner_products_equal_scores(model):
    for _ in range(2):
        assert "is the model's score" in run_cli("export", "m.npz", "--out", "v").stderr
    users, items = (
        pd.read_parquet(f"v/{role}s.parquet").set_index(role)["vector"] for role in ("user", "item")
    )
    results = model.recommend(k=2)
    products = [users[row.user] @ items[row.item] for row in results.itertuples()]
    assert products == pytest.approx(results["score"].tolist(), abs=1e-5)


def test_export_reports_inexact_vectors():
    cofipoints.fit(cofipoints.timed_log(), "ease").save("m.npz")
    assert "only a part of the model" in run_cli("export", "m.npz", "--out", "v").stderr
    assert b"only a part of the model" in Path("v/items.parquet").read_bytes()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_recommend_replaces_generated_columns_and_keeps_user_columns(model, suffix):
    path = Path(f"annotated.{suffix}")
    pd.DataFrame({"item": range(60), "=title, long": "text"}).to_csv("titles.csv", index=False)
    run_cli("recommend", "m.npz", "--explain", "--out", path)
    run_cli("recommend", "m.npz", "--out", path)
    command = ["recommend", "m.npz", "--explain", "--items", "titles.csv", "--out", path]
    for k in (2, 1):
        run_cli(*command, "-k", k)
    frame = getattr(pd, f"read_{suffix}")(path)
    assert frame.shape == (300, 7)
    getattr(frame.assign(comment="checked"), f"to_{suffix}")(path, index=False)
    original_content = path.read_bytes()
    assert "has the column 'comment'" in run_cli_expecting_error(*command)
    assert path.read_bytes() == original_content


def test_recommend_keeps_read_only_file_even_as_root(model):
    run_cli("recommend", "m.npz", "--out", "recs.csv")
    Path("recs.csv").chmod(0o444)
    assert "it is read-only" in run_cli_expecting_error(
        "recommend", "m.npz", "-k", 1, "--out", "recs.csv"
    )
    assert len(pd.read_csv("recs.csv")) == 3000


@pytest.mark.parametrize("name", ["recs.sqlite", "recs.db", "recs.csv.zst", "recs.parqet"])
def test_recommend_rejects_unknown_extension(model, name):
    assert ".csv or .parquet" in run_cli_expecting_error("recommend", "m.npz", "--out", name)
    assert not Path(name).exists()


@pytest.mark.parametrize("out", ["x" * 300, "missing/" + "x" * 300])
def test_fit_rejects_too_long_name_before_reading(out):
    assert "too long" in run_cli_expecting_error("fit", "missing.csv", "--out", out)
