"""Converts top-k arrays to batches of result rows with dictionary-encoded IDs."""

from collections.abc import Iterable, Iterator
from numbers import Integral

import numpy as np
import pandas as pd
import pyarrow as pa

from cofipoints.data.id_mapping import EncodedColumn
from cofipoints.errors import ConfigError
from cofipoints.kernels.topk import TopKResult

type ResultColumn = EncodedColumn | np.ndarray  # the code -1 is a null
type ResultBatch = dict[str, ResultColumn]  # by column name

RECOMMENDATION_COLUMNS = ("user", "rank", "item", "score")
SIMILAR_ITEM_COLUMNS = ("item", "rank", "similar", "score")
_MAX_BATCH_ROWS = 1 << 21
_MAX_EXAMPLE_IDS = 3


def resolve_k(k: int, item_count: int) -> int:
    """Validate `k`, and cap it at `item_count`."""
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ConfigError(f"k: should be an integer of at least 1, not {k!r:.60}")
    return min(int(k), item_count)


def generate_batch_slices(query_count: int, k: int) -> Iterator[slice]:
    """Yield at least one slice of the queries, each with at most `_MAX_BATCH_ROWS` result rows."""
    # A power of 2, so that batches align with the recommender's blocks.
    batch_size = max(1, _MAX_BATCH_ROWS >> k.bit_length())
    for start in range(0, max(query_count, 1), batch_size):
        yield slice(start, start + batch_size)


def build_result_batch(
    column_names: tuple[str, ...], query_ids: pd.Index, top_k: TopKResult, item_ids: pd.Index
) -> ResultBatch:
    """Return the query ID, 1-based rank, item ID and score of each entry that is not padding."""
    is_valid = top_k.items >= 0
    query_indices, positions = np.nonzero(is_valid)
    columns: list[ResultColumn] = [
        EncodedColumn(query_indices, query_ids),
        positions + 1,
        EncodedColumn(top_k.items[is_valid], item_ids),
        top_k.scores[is_valid],
    ]
    return dict(zip(column_names, columns, strict=True))


def make_nullable(ids: pd.Index) -> pd.Index:
    """Return `ids` in a nullable dtype, so that a null does not convert integers to floats."""
    return pd.Index(pd.array(ids.to_numpy())) if ids.dtype.kind in "iu" else ids


def build_frame(batches: Iterable[ResultBatch]) -> pd.DataFrame:
    """Decode and concatenate the batches."""
    frames = [
        pd.DataFrame({name: _decode_column(column) for name, column in batch.items()}, copy=False)
        for batch in batches
    ]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _decode_column(column: ResultColumn) -> pd.api.extensions.ExtensionArray | np.ndarray:
    if isinstance(column, EncodedColumn):
        return column.values.array.take(column.codes, allow_fill=True)
    return column


def convert_ids_to_arrow(ids: pd.Index) -> pa.Array:
    """Return `ids` as an Arrow array; as strings if their dtype is object, which may mix types."""
    return pa.array(ids.astype(str) if ids.dtype == object else ids)


def format_example_ids(ids: pd.Index) -> str:
    """Return the first IDs for a message, with the total count if some are omitted."""
    examples = ", ".join(map(str, ids[:_MAX_EXAMPLE_IDS]))
    return examples if len(ids) <= _MAX_EXAMPLE_IDS else f"{examples}, ... ({len(ids):,} in total)"
