"""The item filters `only` and `except_` of a request."""

from collections.abc import Iterable
from os import PathLike

import numpy as np
import pandas as pd

from cofipoints.errors import DataError
from cofipoints.progress import Watcher
from cofipoints.serving.interaction_index import TrainingIndex
from cofipoints.serving.result_table import format_example_ids
from cofipoints.splitting.evaluation_task import format_disjoint_ids_message
lazy from cofipoints.io.item_reader import is_table, read_item_ids

type ItemIds = str | PathLike[str] | Iterable[object]  # a path, a frame, or the IDs themselves


def build_item_mask(
    training: TrainingIndex, only: ItemIds | None, except_: ItemIds | None, watcher: Watcher
) -> np.ndarray | None:
    """Return the mask of the items that pass both filters, or None if there is no filter."""
    if only is None and except_ is None:
        return None
    mask = np.full(len(training.events.items), only is None)
    if only is not None:
        mask[_find_items(training, only, "only", watcher)] = True
    if except_ is not None:
        mask[_find_items(training, except_, "except", watcher)] = False
    watcher.note(f"The item filters allow {mask.sum():,} of the model's {len(mask):,} items")
    return mask


def _find_items(training: TrainingIndex, data: ItemIds, name: str, watcher: Watcher) -> np.ndarray:
    """Return the indices of the known items of the filter `name`, which is only or except."""
    known_ids = training.events.items
    ids = read_item_ids(data, known_ids)
    if name == "only" and ids.empty and isinstance(data, str | PathLike):
        raise DataError(f"{data}: the `only` file holds no item id, so no item can be recommended")
    indices = training.item_index.get_indices(ids)
    if (is_unknown := indices < 0).any():
        # In-memory `except_` IDs may be a shopping cart, all of whose items can be new.
        if is_unknown.all() and (name == "only" or is_table(data)):
            raise DataError(
                format_disjoint_ids_message("item", (f"`{name}`", ids), ("the model", known_ids))
            )
        if name == "except":
            _validate_leading_zeros(ids[is_unknown], known_ids.delete(indices[~is_unknown]))
        watcher.warn(f"{name}: the model does not know {format_example_ids(ids[is_unknown])}")
    return indices[~is_unknown]


def _validate_leading_zeros(unknown_ids: pd.Index, allowed_ids: pd.Index) -> None:
    """Reject a denied ID that differs from an allowed ID only by leading zeros."""
    denied, allowed = (ids.astype(str).str.lstrip("0") for ids in (unknown_ids, allowed_ids))
    if (is_match := allowed.isin(denied)).any():
        index = int(is_match.argmax())
        raise DataError(
            f"except: the model does not know {str(unknown_ids[denied == allowed[index]][0])!r}, "
            f"but knows {str(allowed_ids[index])!r}; write ids with their leading zeros"
        )
