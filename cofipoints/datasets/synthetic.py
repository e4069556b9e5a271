"""Synthetic interactions with latent item clusters and long-tailed popularity."""

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.data.id_mapping import EncodedColumn

_PREFERRED_CLUSTER_PROBABILITY = 0.7  # that an event is in one of the user's two clusters
_SAMPLE_BATCH_SIZE = 1 << 22
_SECONDS_PER_YEAR = 365 * 24 * 3600


def generate_interactions(
    users: int, items: int, event_count: int, cluster_count: int, seed: int = 0
) -> Events:
    """Return about `event_count` events. Item index i belongs to cluster i mod `cluster_count`."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, users)
    user_codes = np.repeat(
        np.arange(users, dtype=np.int32),
        np.ceil(activity / activity.sum() * event_count).astype(int),
    )
    user_clusters = rng.integers(cluster_count, size=(users, 2))
    item_codes, cluster_size = np.empty_like(user_codes), items // cluster_count
    for start in range(0, len(user_codes), _SAMPLE_BATCH_SIZE):
        batch = user_codes[start : start + _SAMPLE_BATCH_SIZE]
        preferred_clusters = user_clusters[batch, rng.integers(2, size=len(batch))]
        cluster = np.where(
            rng.random(len(batch)) < _PREFERRED_CLUSTER_PROBABILITY,
            preferred_clusters,
            rng.integers(cluster_count, size=len(batch)),
        )
        rank = (5 * (cluster_size / 5 + 1) ** rng.random(len(batch)) - 5).astype(int)  # Zipf's law
        item_codes[start : start + len(batch)] = (
            np.minimum(rank, cluster_size - 1) * cluster_count + cluster
        )
    user_ids, item_ids = pd.Index(np.arange(users) + 1), pd.Index(rng.permutation(items) + 1)
    return Events.from_columns(
        EncodedColumn(user_codes, user_ids), EncodedColumn(item_codes, item_ids)
    )


def generate_demo() -> Events:
    """Return the built-in dataset `demo`."""
    return generate_interactions(users=400, items=300, event_count=16_000, cluster_count=10)


def timed_log(users: int = 300, items: int = 200, seed: int = 0) -> pd.DataFrame:
    """Return one year of synthetic purchases, with the columns user, item, time and quantity.

    A purchase repeats one of the user's earlier items, or is the successor of the previous item, or
    is sampled from the user's item cluster, whose popularity ranking drifts over the year.
    """
    rng, cluster_count, rows = np.random.default_rng(seed), 10, []
    cluster_size = items // cluster_count
    for user in range(1, users + 1):
        cluster, purchases = int(rng.integers(cluster_count)), list[int]()
        for year_fraction in np.sort(rng.random(5 + rng.poisson(rng.lognormal(3, 0.6)))):
            kind = rng.choice(["repeat", "next", "cluster"], p=[0.3, 0.25, 0.45])
            if purchases and kind == "repeat":
                item = int(rng.choice(purchases))
            elif purchases and kind == "next":
                item = (purchases[-1] + 1) % items
            else:
                rank = int(year_fraction * cluster_size / 2 + rng.geometric(0.25)) % cluster_size
                item = rank * cluster_count + cluster
            purchases.append(item)
            rows.append(
                (user, 1001 + item, int(year_fraction * _SECONDS_PER_YEAR), rng.geometric(0.5))
            )
    frame = pd.DataFrame(rows, columns=["user", "item", "time", "quantity"])
    frame["time"] = pd.to_datetime(frame["time"], unit="s", origin="2025-01-01")
    return frame.sort_values("time", kind="stable", ignore_index=True)
