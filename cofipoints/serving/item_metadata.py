"""Joins the columns of an item table, such as titles, to result rows."""

import numpy as np
import pandas as pd

from cofipoints.data.id_mapping import EncodedColumn, get_indices
from cofipoints.errors import DataError
from cofipoints.progress import Watcher
from cofipoints.serving.result_table import ResultBatch, format_example_ids
from cofipoints.splitting.evaluation_task import format_disjoint_ids_message
lazy from cofipoints.io.interaction_reader import Data
lazy from cofipoints.io.item_reader import read_item_table


class ItemMetadata:
    """An item table aligned with the model's `item_ids`. It has no columns if `data` is None."""

    def __init__(self, item_ids: pd.Index, data: Data | None, watcher: Watcher) -> None:
        self._columns: dict[str, pd.Index] = {}
        if data is None:
            return

        table = read_item_table(data, item_ids, watcher)
        self._columns = {str(name): pd.Index(values) for name, values in table.items()}
        self._table_rows = get_indices(table.index, item_ids)
        if (is_missing := self._table_rows < 0).all():
            raise DataError(
                format_disjoint_ids_message(
                    "item", ("the item table", table.index), ("the model", item_ids)
                )
            )
        if is_missing.any():
            watcher.note(
                f"The item table has no row for {format_example_ids(item_ids[is_missing])}"
            )

    def add_columns(self, batch: ResultBatch, item_indices: np.ndarray, prefix: str = "") -> None:
        """Add the columns of `item_indices` to `batch` in place. The index -1 gives nulls.

        Each column name gets `prefix`, and then item_ for as long as `batch` has that name.
        """
        for column_name, values in self._columns.items():
            name = prefix + column_name
            while name in batch:
                name = f"item_{name}"
            codes = np.where(item_indices < 0, -1, self._table_rows[item_indices])
            batch[name] = EncodedColumn(codes, values)
