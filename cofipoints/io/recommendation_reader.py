"""Reads recommendations that any tool produced."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cofipoints.data.id_mapping import EncodedColumn, sort_ids
from cofipoints.errors import DataError
from cofipoints.io import conversion, interaction_reader
from cofipoints.io.columns import parsing
from cofipoints.io.columns.encoded_column import NULL, SourceColumn
from cofipoints.io.schema.inference import find_column, find_required_columns
from cofipoints.io.tables.format_detection import convert_to_table, open_input
from cofipoints.progress import SILENT, Watcher

_SORT_SIGNS = {"rank": 1, "score": -1}
_MAX_LISTS_PER_USER = 20


class ExternalRecommendations(NamedTuple):
    """One row for each recommendation. A smaller `order` is better, and ties are preserved."""

    users: EncodedColumn
    items: EncodedColumn
    order: np.ndarray


def read_recommendations(
    data: interaction_reader.Data, watcher: Watcher = SILENT
) -> ExternalRecommendations:
    """Read one list for each user, ordered by rank, or else by score, or else by row."""
    table = convert_to_table(open_input(data, {}))
    header, path = table.header, table.header.source.path
    indices = find_required_columns(header, timed=False)
    sort_role = next((r for r in _SORT_SIGNS if header.source.find_columns(r, header.names)), None)
    if sort_role:
        indices[sort_role] = find_column(header, sort_role)
    elif len(header.data_columns) > 2:
        raise DataError(f"{path}: name the columns in a header: user, item, and rank or score")
    extra_indices = {header.get_label(i): i for i in header.get_unused_columns(indices)}
    columns = conversion.drop_missing(table.read_columns(indices | extra_indices), {}, path)
    users, items = (sort_ids(parsing.parse_ids(columns[role])) for role in ("user", "item"))
    order = np.arange(len(users.codes), dtype=float)
    if sort_role:
        order = _SORT_SIGNS[sort_role] * parsing.parse_numbers(columns[sort_role])
    rows = pd.DataFrame({"user": users.codes, "order": order, "item": items.codes})
    is_repeat = (rows.duplicated(["user", "order"]) & ~rows.duplicated()).to_numpy()
    for extra in (columns[label] for label in extra_indices):
        if _splits_evenly(users, extra) and (sort_role != "rank" or is_repeat.any()):
            raise DataError(
                f"{path}: each user has {len(extra.values)} lists, which differ in the column "
                f"{extra.role}; score each of its values separately"
            )
    if sort_role == "rank":
        columns["rank"].validate_rows(is_repeat, "is repeated for one user; give each rank once")
    watcher.note(header.describe_roles(indices))
    return ExternalRecommendations(users, items, order)


def _splits_evenly(users: EncodedColumn, column: SourceColumn) -> bool:
    """Return whether a column splits every user's rows into equal groups, as tool names do."""
    count = len(column.values)
    if not 1 < count <= _MAX_LISTS_PER_USER or len(users.values) < 2 or NULL in column.codes:
        return False
    groups = users.codes.astype(np.int64) * count + column.codes
    sizes = np.bincount(groups, minlength=len(users.values) * count)
    is_counter = sizes.max() == 1 and pd.to_numeric(column.values, "coerce").notna().all()
    return sizes.min() == sizes.max() and not is_counter
