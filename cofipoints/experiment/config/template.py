"""Generates the config of `cofi init`, with a split and methods that suit the interaction data."""

import json
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from cofipoints.data.events import Events
from cofipoints.errors import CofiError
from cofipoints.progress import Watcher
from cofipoints.splitting.config import SplitConfig
from cofipoints.splitting.splitter import Splitter

_MAX_SEARCH_PAIR_COUNT = 1_000_000  # larger data gets one split and no search of the SGD methods
_MAX_EASE_ITEM_COUNT = 4000  # the training time of EASE is cubic in the item count
_TEST_FRACTION = 0.2  # of the pairs, or of the events for a temporal split
_MIN_REPEAT_FRACTION = 0.05  # of the events; a smaller fraction may be duplicate rows

_TEMPLATE = """\
# {pair_count:,} user-item pairs, {user_count:,} users, {item_count:,} items. Run with `cofi run`.
data:
{data}
{protocol}
k: [5, 10]  # metric cutoffs
# metrics: [precision, recall, ndcg, hr, map, mrr, auc, coverage, gini, novelty, tail-recall]
search:
  metric: ndcg@50  # with few validation items per user, a large cutoff reduces the variance
methods:  # a list of values is searched, a scalar is fixed; `cofi methods` lists the parameters
{methods}
"""
_RANDOM_SPLIT = """\
split:
  copies: {split_count}  # number of random splits; tables show the standard deviation over them
  test: {test_fraction}  # fraction of the pairs to hold out, or leave-one-out
  # min_user_pairs: 5  # k-core filter: minimum number of items per user"""
_TEMPORAL_SPLIT = """\
split:
  at: {cutoff}  # global cutoff time: train on earlier events, test on the others
  # min_user_pairs: 5  # k-core filter: minimum number of items per user
cold_users: skip  # skip users with no history; all methods recommend the same items to them"""
_LAST_BASKET_SPLIT = """\
split:
  by: time
  test: last-basket  # hold out each user's last basket"""
_READER_OPTION_EXAMPLES = {
    "user": "userId  # column name or position, if the column is not detected",
    "item": "itemId",
    "min_rating": "4  # minimum rating of a positive interaction",
    "weight": "units  # column of interaction weights, if it is not detected, or none",
}


def build_config_template(data: Events, source: Mapping[str, object], watcher: Watcher) -> str:
    """Return the YAML text of a config whose `data` key has the value `source`.

    Raises:
        CofiError: If `data` has too few interactions to split.
    """
    event_count, is_small = int(data.pairs.counts.sum()), len(data) <= _MAX_SEARCH_PAIR_COUNT
    repeat_fraction = 1 - len(data) / event_count
    repeats = repeat_fraction >= _MIN_REPEAT_FRACTION
    is_temporal = True
    if data.pairs.has_sequence_numbers and _is_valid_split(
        SplitConfig(by="time", test="last-basket"), data, repeats
    ):
        watcher.note("The data has sequence numbers, so the config holds out last baskets")
        protocol = _LAST_BASKET_SPLIT
    elif cutoff := _propose_cutoff(data, repeats):
        watcher.note(f"The data has timestamps, so the config uses a temporal split at {cutoff}")
        protocol = _TEMPORAL_SPLIT.format(cutoff=cutoff)
    else:
        is_temporal = False
        _validate_split(SplitConfig(test=_TEST_FRACTION), data, repeats)
        protocol = _RANDOM_SPLIT.format(
            split_count=3 if is_small else 1, test_fraction=_TEST_FRACTION
        )
    if repeat_fraction:
        summary = f"{event_count - len(data):,} of {event_count:,} events repeat a user-item pair"
        watcher.note(f"{summary}; see `repeats` in the config")
        line = "repeats: true" if repeats else "# repeats: true"
        protocol += f"\n# {summary}.\n{line}  # history items remain candidates and can be hits"

    data_lines = [f"{key}: {json.dumps(source[key], ensure_ascii=False)}" for key in source] + [
        f"# {key}: {example}"
        for key, example in _READER_OPTION_EXAMPLES.items()
        if key not in source
    ]
    method_lines = _build_method_lines(data, is_small, is_temporal=is_temporal, repeats=repeats)
    return _TEMPLATE.format(
        pair_count=len(data),
        user_count=len(data.users),
        item_count=len(data.items),
        data="\n".join(f"  {line}" for line in data_lines),
        protocol=protocol,
        methods="\n".join(f"  {line}" for line in method_lines),
    )


def _validate_split(split_config: SplitConfig, data: Events, repeats: bool) -> None:
    """Raise `CofiError` unless `split_config` yields a test task and a validation task."""
    split = next(Splitter(split_config, repeats).generate_splits(data))
    for holdout in filter(None, (split.test, split.valid)):
        holdout.build_task(repeats=repeats, skips_cold_users=False)


def _propose_cutoff(data: Events, repeats: bool) -> str | None:
    """Return a cutoff time that holds out about `_TEST_FRACTION`; None if none is valid."""
    columns = data.pairs.event_columns
    if columns is None or columns.times is None:
        return None
    index = int(len(columns) * (1 - _TEST_FRACTION))
    timestamp = pd.Timestamp(np.partition(columns.times, index)[index])
    can_round_to_date = timestamp - pd.Timestamp(columns.times.min()) > pd.Timedelta(days=30)
    cutoff = str(timestamp.date()) if can_round_to_date else timestamp.isoformat()
    return cutoff if _is_valid_split(SplitConfig(at=cutoff), data, repeats) else None


def _is_valid_split(split_config: SplitConfig, data: Events, repeats: bool) -> bool:
    with suppress(CofiError):
        _validate_split(split_config, data, repeats)
        return True
    return False


def _build_method_lines(
    data: Events, is_small: bool, *, is_temporal: bool, repeats: bool
) -> list[str]:
    iteration_count = int(float(f"{min(1e4, max(100, 2e8 / len(data.users))):.0e}"))
    reg, iterations = (
        ([0.01, 0.1], [iteration_count // 10, iteration_count])
        if is_small
        else (0.01, iteration_count)
    )
    ease_line = "ease: {reg: [30, 300]}"
    return [
        "poprank: {}",
        *(["recent-popular: {}"] if is_temporal else []),
        *(["own-frequent: {}"] if repeats else []),
        f"bpr: {{reg: {reg}, learning_rate: 0.05, iterations: {iterations}}}",
        f"cofi-points-ui: {{history: {[0.1, 0.5] if is_small else 0.3}}}",
        ease_line if len(data.items) <= _MAX_EASE_ITEM_COUNT else f"# {ease_line}",
        "cofi-blend: {}  # selects its hyperparameters internally",
    ]
