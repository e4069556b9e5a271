"""Time and peak memory on two sizes of synthetic data."""

import numpy as np
import pandas as pd

from cofipoints.io.csv_writer import write_rows
from cofipoints.report.table import ReportTable
from scripts.bench.commands import WORKING_DIRECTORY, measure_cli, measure_python
from scripts.bench.fixtures import USER_FRACTION, generate_large_dataset

_OUTLIER_ITEM_COUNT = round(50_000 * USER_FRACTION)


def _write_pairs(events, add_outliers):
    """Write pairs.csv, and return its number of pairs."""
    outliers = []
    if add_outliers:  # generated IDs start at 1
        outliers = [
            pd.DataFrame({"user": events.users, "item": 0}),
            pd.DataFrame({"user": 0, "item": np.arange(_OUTLIER_ITEM_COUNT)}),
        ]
    with (WORKING_DIRECTORY / "pairs.csv").open("wb") as file:
        file.write(b"user,item\n")
        write_rows(file, events.get_id_columns(), ",")
        for frame in outliers:
            frame.to_csv(file, header=False, index=False)
    return len(events) + sum(map(len, outliers))


def _measure_rows():
    costs = {
        "pandas.read_csv": measure_python("-c", "import pandas; pandas.read_csv('pairs.csv')"),
        "cofipoints.read": measure_python("-c", "import cofipoints; cofipoints.read('pairs.csv')"),
        "cofi fit": measure_cli("fit pairs.csv --out scale.npz"),
        "cofi recommend, all users": measure_cli("recommend scale.npz"),
    }
    return [[label, f"{seconds:.1f}", f"{peak:.2f}"] for label, (seconds, peak) in costs.items()]


def benchmark_scaling():
    """Yield a table for 10% of the users, and one for all users plus two outliers."""
    _write_pairs(generate_large_dataset(0.001), add_outliers=False)
    _measure_rows()  # compiles the kernels
    for fraction, add_outliers in (0.1, False), (1, True):
        pair_count = _write_pairs(generate_large_dataset(fraction), add_outliers)
        notes = ["Each row measures a complete process, including its imports."]
        if add_outliers:
            notes.append(
                f"One item has every user, and one user has {_OUTLIER_ITEM_COUNT:,} items."
            )
        header = ["Operation", "Seconds", "Peak GB"]
        yield ReportTable(f"{pair_count:,} synthetic pairs", header, _measure_rows(), notes)
