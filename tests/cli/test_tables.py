"""The tables that only the CLI prints."""

import shutil
from pathlib import Path

from conftest import run_cli, write_config


def test_tune_marks_results_that_it_did_not_search():
    methods = {"item-knn": {"shrink": [0, 9]}, "ease": {"reg": [1, 9]}}
    run_cli("tune", write_config(methods, split={"copies": 1}))
    Path("chosen").mkdir()
    shutil.copy("results/c/chosen.json", "chosen/c.json")
    table = run_cli("tune", "c.yaml", "--methods", "ease").stdout
    assert "item-knn (bundled)" in table and "ease (" not in table
    Path("chosen/c.json").unlink()
    assert "item-knn (earlier search)" in run_cli("tune", "c.yaml", "--methods", "ease").stdout
