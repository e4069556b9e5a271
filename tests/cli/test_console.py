"""Console encoding, tracebacks and start-up of the CLI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import run_cli, write_config
from typer.testing import CliRunner

from cofipoints.cli import app

FAILING_METHOD_SOURCE = """
from cofipoints import Method

def compute_scale():
    return {expression}

class FailingMethod(Method):
    def ranker(self):
        return compute_scale()
"""


def test_console_escapes_characters_that_encoding_lacks():
    config = write_config({"poprank": {}}, data={"path": "ρ.csv"})
    Path("ρ.csv").write_text("".join(f"{u},{(u + i) % 9}\n" for u in range(9) for i in range(6)))
    for command in (["methods"], ["run", str(config)]):
        result = CliRunner(charset="cp1252").invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0
    assert r"\u03c1" in result.stdout


@pytest.mark.parametrize(
    ("module", "expression"), [("zero_division", "1 / 0"), ("missing_file", "open('missing.npy')")]
)
def test_console_prints_only_custom_method_frames(clicks, monkeypatch, module, expression):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path(f"{module}.py").write_text(FAILING_METHOD_SOURCE.format(expression=expression))
    fit_result = run_cli(
        "fit", clicks, "--method", f"{module}:FailingMethod", "--out", "m.npz", code=2
    )
    run_result = run_cli("run", write_config({f"{module}:FailingMethod": {}}), code=1)
    for stderr in (fit_result.stderr, run_result.stderr):
        assert f'{module}.py", line 5, in compute_scale' in stderr and "in ranker" in stderr
        assert "base.py" not in stderr


def test_console_import_loads_no_slow_module():
    code = "import sys, cofipoints.cli.console; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numba", "numpy", "pandas", "rich.console"}.isdisjoint(loaded_modules)


@pytest.mark.parametrize(("user_value", "expected"), [(None, "1"), ("4", "4")])
def test_main_limits_accelerate_threads_before_numpy_loads(user_value, expected, monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    environment = os.environ | ({"VECLIB_MAXIMUM_THREADS": user_value} if user_value else {})
    code = (
        "import os, sys, cofipoints.cli as cli; cli.app = lambda **_: None; cli.main();"
        "print(os.environ['VECLIB_MAXIMUM_THREADS'], 'numpy' in sys.modules)"
    )
    actual = subprocess.check_output([sys.executable, "-c", code], text=True, env=environment)
    assert actual.split() == [expected, "False"]
