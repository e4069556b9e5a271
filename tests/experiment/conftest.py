import sys
from pathlib import Path

import pytest

from cofipoints.experiment.execution import executors, source_digest

CUSTOM_METHOD_SOURCE = """
import numpy as np
import cofipoints
from custom_dependency import SIGN

class Params(cofipoints.Settings):
    power: float = 1

class Custom(cofipoints.Method):
    Params = Params
    def ranker(self):
        if self.params.power == 13:
            raise ValueError("unsupported power")
        scores = SIGN * self.train.item_degrees ** self.params.power
        return cofipoints.Scores(lambda users: np.tile(scores, (len(users), 1)))
"""


@pytest.fixture
def pop_executed_trials(monkeypatch):
    """A function that returns the trials executed since its previous call."""
    trials, run_trial = [], executors.run_trial
    monkeypatch.setattr(
        executors,
        "run_trial",
        lambda trial, *arguments: trials.append(trial) or run_trial(trial, *arguments),
    )
    return lambda: [trials.pop() for _ in range(len(trials))]


@pytest.fixture
def write_custom_method(monkeypatch):
    """A function that writes the method custom:Custom, with a dependency that sets its sign."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_modules(sign):
        """Write both modules, and clear the caches to simulate a new process."""
        Path("custom.py").write_text(CUSTOM_METHOD_SOURCE)
        Path("custom_dependency.py").write_text(f"SIGN = {sign}")
        for name in ("custom", "custom_dependency"):
            sys.modules.pop(name, None)
        source_digest.compute_source_digest.cache_clear()

    return write_modules
