"""Synthetic interactions, and helpers that inspect the reader's output."""

from pathlib import Path

import pandas as pd

from cofipoints.io.interaction_reader import read
from cofipoints.progress import Watcher

USER_ITEMS = {user: [101 + (5 * user + 7 * n) % 12 for n in range(4)] for user in range(1, 9)}
INTERACTIONS = pd.DataFrame(
    [(u, i) for u, items in USER_ITEMS.items() for i in items], columns=["user", "item"]
)
PAIRS = {(str(user), str(item)) for user, item in INTERACTIONS.to_numpy()}
DAYS = pd.date_range("2021-05-01", periods=len(INTERACTIONS))


def write_file(content, name="f.csv", **options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(**{"index": False, **options})
    Path(name).write_text(content, encoding="utf-8", newline="")
    return name


def get_pairs(events):
    return set(map(tuple, events.to_frame().astype(str).to_numpy()))


def capture_notes(data, **reader_options):
    notes, watcher = [], Watcher()
    watcher.note = notes.append
    read(data, watcher=watcher, **reader_options)
    return "\n".join(notes)
