"""The callback interface for messages and progress."""

import os
import warnings
from pathlib import Path


class Watcher:
    """Receives messages and progress, and ignores them. Subclasses display them."""

    def note(self, text: str) -> None:
        """Receive a message for the user."""

    def warn(self, text: str) -> None:
        """Receive a message about input that was dropped or not matched. Calls `note`."""
        self.note(text)

    def begin(self, label: str, total: float) -> None:
        """Start a phase with `total` units of work."""

    def advance(self, amount: float) -> None:
        """Record `amount` completed units of the current phase. Any thread may call it."""


class _DefaultWatcher(Watcher):
    def warn(self, text: str) -> None:
        warnings.warn(text, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


SILENT: Watcher = _DefaultWatcher()  # ignores notes and progress; `warn` issues a `UserWarning`
