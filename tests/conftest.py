import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import settings
from typer.testing import CliRunner

from cofipoints.cli import app
from cofipoints.errors import CofiError
from cofipoints.models.registry import find_method

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
COFI = [sys.executable, "-m", "cofipoints"]
DATA = Path(os.environ["COFI_DATA"]).absolute() if os.environ.get("COFI_DATA") else None


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if DATA is None:
        pytest.skip("needs the real data sets: set COFI_DATA")
    return DATA


@pytest.fixture(scope="session")
def clustered_interactions():
    """Train and test pairs of 300 users, each with items from one of four clusters."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 4 * rank + user % 4, position < 8)
        for user in range(300)
        for position, rank in enumerate(rng.permutation(16)[:13])
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "train"])
    return [frame.loc[frame["train"] == part, ["user", "item"]] for part in (True, False)]


@pytest.fixture
def clicks(clustered_interactions):
    pd.concat(clustered_interactions).to_csv("clicks.csv", index=False)
    return Path("clicks.csv")


def require_method(name):
    """Return a method's class, or skip the test if its extra is not installed."""
    method = find_method(name)
    try:
        method.versions()
    except CofiError as missing_extra:
        pytest.skip(str(missing_extra))
    return method


def run_cli(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_cli_expecting_error(*arguments):
    """Return the one error message of a command that must exit with status 2."""
    errors = [
        line
        for line in run_cli(*arguments, code=2).stderr.splitlines()
        if line.startswith("error: ")
    ]
    assert len(errors) == 1
    return errors[0]


def start_cli(*arguments, **options):
    return subprocess.Popen(
        [*COFI, *map(str, arguments)],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        **options,
    )


def write_config(methods, name="c", data="demo", **keys):
    path = Path(f"{name}.yaml")
    path.write_text(yaml.safe_dump({"data": data, "methods": methods, **keys}, sort_keys=False))
    return path
