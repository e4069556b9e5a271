"""The docs' commands and code run, and their links and headline results are correct."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(sh|python|yaml)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
@pytest.mark.slow
def test_page_examples_run_in_order(page):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for language, name, code in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(code)
            continue
        command = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
        process = subprocess.run([*command, code], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert re.search(f"^#+ {anchor.replace('-', ',?.')}$", target.read_text(), re.M | re.I)
    for target in re.findall(r"(?:^|`)make (\w+)", page.read_text(), re.M):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def parse_readme_cells(label):
    """Return the numbers in each cell of each of the README's rows with this label."""
    lines = (ROOT / "README.md").read_text().splitlines()
    rows = [line.split("|")[2:-1] for line in lines if line.startswith(f"| {label} |")]
    return [[list(map(float, re.findall(r"[\d.]+", cell))) for cell in row] for row in rows]


def get_committed_mean(directory, method, metric):
    summary = pd.read_csv(
        ROOT / "results" / directory / "summary.csv", index_col=["method", "metric"]
    )
    return pytest.approx(summary["mean"][method, metric], abs=5.1e-5)


@pytest.mark.parametrize(
    ("label", "method", "parent"),
    [
        ("BPR", "bpr", "."),
        ("CoFi-points(i)", "cofi-points-i", "."),
        ("CoFi-points(u)", "cofi-points-u", "."),
        ("EASE", "ease", "beyond"),
        ("iALS", "ials", "beyond"),
        ("`cofi-blend`", "cofi-blend", "beyond"),
    ],
)
def test_readme_paper_table_matches_committed_results(label, method, parent):
    names = ["ml100k", "ml1m", "usertag", "netflix5k5k"]
    for name, cell in zip(names, parse_readme_cells(label)[-1], strict=True):
        assert cell[0] == get_committed_mean(f"{parent}/{name}", method, "ndcg@5")


def test_readme_published_split_table_matches_committed_results():
    names = ["gowalla", "amazon-cds", "ml1m-m1"]
    for name, cell in zip(names, parse_readme_cells("`cofi-blend`")[0], strict=True):
        assert cell == [
            get_committed_mean(f"public/{name}", "cofi-blend", m) for m in ("recall@20", "ndcg@20")
        ]


def test_horizon_table_matches_committed_results():
    results = pd.read_csv(ROOT / "results/horizon.csv")
    page = (ROOT / "docs/blend.md").read_text()
    for (dataset, test), rows in results.groupby(["dataset", "test"]):
        metric = "recall@10" if test == "last basket" else "ndcg@10"
        values = " | ".join(f"{value:.4f}" for value in rows[metric])
        assert f"| `{dataset}` | {test} | {metric} | {values} |" in page
