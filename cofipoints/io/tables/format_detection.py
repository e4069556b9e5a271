"""Dispatches on the type of an input and on its file format."""

import io
import json
import re
import sys
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
lazy import pyarrow.dataset as ds
lazy from scipy.io import mmread
lazy from scipy.sparse import coo_array

from cofipoints.errors import DataError
from cofipoints.io.reader_options import InputSource, ReaderOptions
from cofipoints.io.tables.base import IN_MEMORY, MATRIX, Table
from cofipoints.io.tables.csv_table import CsvTable
from cofipoints.io.tables.dataframe_table import FrameTable
from cofipoints.io.tables.text_stream import TextStream, translate_errors


def open_input(
    data: Any, options: dict[str, Any], stored_names: dict[str, str] | None = None
) -> Table | TextStream:
    """Return a table, or a stream if `data` is delimited text."""
    is_path = isinstance(data, str | PathLike)
    source = InputSource.model_construct(
        **ReaderOptions.from_values(options).model_dump(exclude_unset=True),
        path=Path(data if is_path else "the data"),
        stored_names=stored_names or {},
    )
    with translate_errors(source):
        if is_path:
            return _open_path(source)
        if isinstance(data, pd.DataFrame | pd.Series):
            return _open_frame(pd.DataFrame(data), source)
        if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
            return _open_matrix(data, source, first_id=0)
        if (polars := sys.modules.get("polars")) and isinstance(data, polars.LazyFrame):
            data = data.collect()
        if hasattr(data, "__arrow_c_stream__"):
            table = pa.RecordBatchReader.from_stream(data).read_all()
            return FrameTable.from_dataset(source, IN_MEMORY, ds.dataset(table))
    raise DataError(f"expected a path, a DataFrame or a sparse matrix, not {type(data).__name__}")


def convert_to_table(content: Table | TextStream) -> Table:
    """Return the result of `open_input` as a table."""
    return CsvTable(content) if isinstance(content, TextStream) else content


def _open_path(source: InputSource) -> Table | TextStream:
    path = source.path
    if path.is_dir() and not any(path.rglob("*.parquet")):
        raise DataError(f"cannot read {path}: it is a directory without Parquet files")
    if path.is_dir() or (path.suffix.lower() in (".parquet", ".pq") and path.exists()):
        return FrameTable.from_dataset(source, "Parquet", _open_parquet(path.absolute()))
    stream = TextStream(source)
    start = "".join(stream.head[:5])
    if start.startswith("%%MatrixMarket"):
        matrix = mmread(io.BytesIO(b"".join(stream.iterate_chunks())), spmatrix=False)
        return _open_matrix(matrix, source, first_id=1)
    if re.match(r'((#|//|```).*\n)*\s*\[?\s*\{\s*"', start):
        text = "".join(stream.iterate_lines())
        if not start.lstrip().startswith("["):  # JSON Lines; errors keep their line numbers
            text = "[" + ",\n".join(line.strip() or "{}" for line in text.split("\n")) + "]"
        return FrameTable.from_pandas(source, "JSON", pd.DataFrame(json.loads(text), dtype=object))
    return stream


def _open_parquet(path: Path) -> Any:
    """Return a dataset in which partition keys and columns of inconsistent types are text."""
    pa.array(pd.PeriodIndex([], freq="D"))  # makes pandas register its Arrow extension types
    file_format = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")  # ns overflows silently
    parts = list(ds.dataset(path, format=file_format).get_fragments())
    types: dict[str, pa.DataType] = {}
    for field in (field for part in parts for field in part.physical_schema):
        is_consistent = types.get(field.name, field.type) == field.type
        types[field.name] = field.type if is_consistent else pa.string()
    directories = [name for part in parts for name in Path(part.path).relative_to(path).parts[:-1]]
    partitions = {name.split("=")[0]: pa.string() for name in directories if "=" in name}
    partitioning = ds.partitioning(pa.schema(partitions), flavor="hive")
    return ds.dataset(path, pa.schema(types | partitions), file_format, partitioning=partitioning)


def _open_frame(frame: pd.DataFrame, source: InputSource) -> Table:
    if source.layout in ("lists", "wide") and source.user is None:
        has_id_index = frame.index.name is not None or (
            frame.index.nlevels == 1 and not isinstance(frame.index, pd.RangeIndex)
        )
        if has_id_index and not source.find_columns("user", list(map(str, frame.columns))):
            frame = frame.rename_axis("user")
    if source.layout == "wide" and frame.columns.nlevels > 1:
        raise DataError(f"{source.path}: its columns have several levels; keep the item level")
    return FrameTable.from_pandas(source, IN_MEMORY, frame)


def _open_matrix(matrix: Any, source: InputSource, first_id: int) -> Table:
    cells = coo_array(matrix)
    users, items = (indices + first_id for indices in cells.coords)
    frame = pd.DataFrame({"user": users, "item": items, "rating": cells.data})
    return FrameTable.from_pandas(source, MATRIX, frame[(cells.data > 0) | (cells.data < 0)])
