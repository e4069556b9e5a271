"""Tables with typed columns: pandas frames and Arrow datasets."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.data.id_mapping import normalize_id
from cofipoints.errors import DataError
from cofipoints.io.columns.encoded_column import Columns, SourceColumn
from cofipoints.io.reader_options import InputSource
from cofipoints.io.tables.base import SAMPLE_ROWS, Header, Sample, Table
from cofipoints.io.tables.text_stream import translate_errors

_UNNAMED_INDEX = "__index_level_0__"  # as pandas names it in Parquet

type ColumnLoader = Callable[[int, int | None], pa.ChunkedArray]  # (index, row limit)


def _convert_to_text(values: Iterable[object]) -> pa.ChunkedArray:
    texts = [None if pd.isna(value) is True else normalize_id(value) for value in values]
    return pa.chunked_array([texts], pa.large_string())


def convert_from_pandas(values: pd.Series | pd.Index) -> pa.ChunkedArray:
    is_sparse = isinstance(values.dtype, pd.SparseDtype)
    try:
        array = pa.array(values.to_numpy() if is_sparse else values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # objects of mixed types
        if not any(map(pd.api.types.is_list_like, values)):
            return _convert_to_text(values)
        cells = (cell if pd.api.types.is_list_like(cell) else [cell] for cell in values)
        array = pa.array([_convert_to_text(c).to_pylist() for c in cells], pa.list_(pa.string()))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _normalize_type(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return an array of numbers, timestamps or text."""
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        array = array.combine_chunks()
        return _normalize_type(pa.chunked_array([array.dictionary])).take(array.indices)
    if pa.types.is_date(dtype):
        return array.cast(pa.timestamp("ms"))
    if pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_timestamp(dtype):
        return array
    if pa.types.is_decimal(dtype):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.int64())
        text = _convert_to_text(None if d is None else f"{d:f}" for d in array.to_pylist())
        return pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0*$", r"\1")
    if getattr(dtype, "extension_name", None) == "pandas.period":
        return convert_from_pandas(array.to_pandas().dt.to_timestamp())
    array = array.cast(pa.uuid()) if dtype == pa.binary(16) else array
    if isinstance(array.type, pa.BaseExtensionType | pa.DurationType) or pa.types.is_nested(dtype):
        return _convert_to_text(array.to_pylist())
    return array.cast(pa.large_string())


def _is_list(array: pa.ChunkedArray) -> bool:
    return isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


class FrameTable(Table):
    """A table whose columns have types. A list of items in a cell gives a row for each item."""

    def __init__(
        self, source: InputSource, description: str, labels: list[Any], load_column: ColumnLoader
    ) -> None:
        self._source, self.labels, self._load_column = source, labels, load_column
        data_columns = [index for index, label in enumerate(labels) if label != _UNNAMED_INDEX]
        is_numbered = all(str(labels[index]) == str(index) for index in data_columns)
        names = [] if is_numbered else [str(label) for label in labels]
        self.header = Header(source, description, names, len(labels), data_columns)

    @classmethod
    def from_pandas(cls, source: InputSource, description: str, frame: pd.DataFrame) -> Self:
        """Wrap a DataFrame. The named levels of its index are additional columns."""
        levels = [n for n in frame.index.names if isinstance(n, str) and n not in frame.columns]

        def load_column(index: int, row_limit: int | None) -> pa.ChunkedArray:
            if (level := index - frame.shape[1]) >= 0:
                return convert_from_pandas(frame.index.get_level_values(levels[level])[:row_limit])
            return convert_from_pandas(frame.iloc[:row_limit, index])

        return cls(source, description, [*frame.columns, *levels], load_column)

    @classmethod
    def from_dataset(cls, source: InputSource, description: str, dataset: Any) -> Self:
        """Wrap a `pyarrow.dataset.Dataset`."""

        def load_column(index: int, row_limit: int | None) -> pa.ChunkedArray:
            scanner = dataset.scanner(columns=[dataset.schema.names[index]])
            return (scanner.to_table() if row_limit is None else scanner.head(row_limit))[0]

        return cls(source, description, dataset.schema.names, load_column)

    def read_sample(self) -> Sample:
        sample = dict.fromkeys(range(len(self.labels)), pd.Index([], dtype=str))
        for index in sample:
            with translate_errors(self._source), suppress(pa.ArrowInvalid):  # binary data
                array = _normalize_type(self._load_column(index, SAMPLE_ROWS))
                sample[index] = pd.Index(array.drop_null().cast(pa.string()).to_pylist(), dtype=str)
        return sample

    def encode_columns(self, indices: dict[str, int]) -> Columns:
        with translate_errors(self._source):
            arrays = {role: self._load_column(index, None) for role, index in indices.items()}
            for role in {"user", "item"} & set(arrays):
                is_item_list = role == "item" and _is_list(arrays[role])
                if pa.types.is_nested(arrays[role].type) and not is_item_list:
                    raise DataError(f"{self._source.path}: each {role} holds a record or a list")
            rows = None
            if "item" in arrays and _is_list(arrays["item"]):
                rows = pc.list_parent_indices(arrays["item"])
                for role, array in arrays.items():  # lists of the same lengths are flattened too
                    is_parallel = _is_list(array) and pc.list_parent_indices(array).equals(rows)
                    arrays[role] = pc.list_flatten(array) if is_parallel else array.take(rows)

            def locate_row(row: int) -> str:
                return self.locate_row(row if rows is None else rows[row].as_py())

            return {
                role: SourceColumn.from_arrow(role, _normalize_type(array), locate_row)
                for role, array in arrays.items()
            }

    def read_arrays(self, indices: list[int]) -> list[pa.ChunkedArray]:
        with translate_errors(self._source):
            arrays = [_normalize_type(self._load_column(index, None)) for index in indices]
            is_uniform = len({array.type for array in arrays}) == 1
            return arrays if is_uniform else [array.cast(pa.large_string()) for array in arrays]

    def locate_row(self, row: int) -> str:
        return f"{self._source.path}, row {row + 1}"
