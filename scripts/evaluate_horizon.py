"""Scores `cofi fit` and `cofi recommend` on each user's future, and writes results/horizon.csv.

    python scripts/evaluate_horizon.py

It needs online-retail/, tafeng/, instacart/ and ml100k/ in COFI_DATA; see data/README.md. The
metrics are computed with pandas, for the test users who have training events.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

K = 10
DATA_DIRECTORY = Path(os.environ["COFI_DATA"])
OUTPUT_PATH = Path(__file__).parents[1] / "results" / "horizon.csv"
RETAIL_COLUMNS = {"CustomerID": "user", "StockCode": "item"}


def run_cofi(*arguments):
    command = [sys.executable, "-m", "cofipoints", *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def evaluate_fit(train, targets, options):
    """Return NDCG@K and Recall@K of a model that is fitted on the rows `train`."""
    with tempfile.TemporaryDirectory() as directory:
        train_path, model_path = Path(directory, "train.csv"), Path(directory, "model.npz")
        train.to_csv(train_path, index=False)
        run_cofi("fit", train_path, "--no-assess", "--out", model_path, *options)
        output = io.StringIO(run_cofi("recommend", model_path, "-k", K))
    recommended = pd.read_csv(output, dtype={"user": str, "item": str})
    targets = targets.loc[
        targets["user"].isin(recommended["user"]), ["user", "item"]
    ].drop_duplicates()
    target_counts, hits = targets.groupby("user").size(), recommended.merge(targets)
    discounts = 1 / np.log2(np.arange(K) + 2)
    ideal_dcg = np.cumsum(discounts)[np.minimum(target_counts, K) - 1]
    hit_rows = target_counts.index.get_indexer(hits["user"])
    return {
        "users": len(target_counts),
        f"ndcg@{K}": (discounts[hits["rank"] - 1] / ideal_dcg[hit_rows]).sum() / len(target_counts),
        f"recall@{K}": (1 / target_counts.iloc[hit_rows]).sum() / len(target_counts),
    }


def generate_cases():
    """Yield each data set's name, test period, training rows, targets and fit options by label."""
    baseline = {"own-frequent": ["--repeats", "--method", "own-frequent"]}
    retail = pd.read_csv(DATA_DIRECTORY / "online-retail/online-retail.csv.gz", dtype=str)
    retail, times = retail.dropna(subset="CustomerID"), pd.to_datetime(retail["InvoiceDate"])
    times, is_purchase = times[retail.index], retail["Quantity"].astype(int) > 0
    for cutoff in pd.date_range("2011-04-01", "2011-11-01", freq="MS"):
        is_target = is_purchase & times.between(cutoff, cutoff + pd.Timedelta(days=30), "left")
        targets = retail[is_target].rename(columns=RETAIL_COLUMNS)
        fits = {"default": ["--repeats"], "horizon=30d": ["--repeats", "--horizon", "30d"]}
        yield (
            "online-retail",
            f"30d from {cutoff.date()}",
            retail[times < cutoff],
            targets,
            baseline | fits,
        )

    ratings = pd.read_csv(
        DATA_DIRECTORY / "ml100k/u.data",
        sep="\t",
        names=["user", "item", "rating", "timestamp"],
        dtype={"user": str, "item": str},
    )
    ratings = ratings.sample(frac=1, random_state=0).sort_values("timestamp", kind="stable")
    is_last = ~ratings["user"].duplicated(keep="last")
    fits = {"recent-popular": ["--method", "recent-popular"], "default": []}
    yield "ml100k", "last rating", ratings[~is_last], ratings[is_last], fits

    for name in ("tafeng", "instacart"):
        baskets = pd.read_csv(
            DATA_DIRECTORY / name / "baskets.csv.gz", dtype={"user": str, "item": str}
        )
        is_last = baskets["order_number"] == baskets.groupby("user")["order_number"].transform(
            "max"
        )
        yield (
            name,
            "last basket",
            baskets[~is_last],
            baskets[is_last],
            baseline | {"default": ["--repeats"]},
        )


def main():
    rows = []
    for dataset, test, train, targets, fits in generate_cases():
        for label, options in fits.items():
            rows.append(
                {"dataset": dataset, "test": test, "model": label}
                | evaluate_fit(train, targets, options)
            )
            print(*rows[-1].values(), flush=True)
    pd.DataFrame(rows).to_csv(OUTPUT_PATH, index=False, float_format="%.4f")


if __name__ == "__main__":
    main()
