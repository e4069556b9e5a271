"""A fast CSV writer: each distinct value is quoted once, and Arrow joins the fields."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cofipoints.data.id_mapping import EncodedColumn


def _format_fields(column: EncodedColumn | np.ndarray, separator: str) -> pa.Array:
    if not isinstance(column, EncodedColumn):
        return pa.array(column).cast(pa.large_string())
    text = pd.Series(column.values.astype(str))
    needs_quotes = text.str.contains(f'["\r\n{separator}]')
    text = text.mask(needs_quotes, '"' + text.str.replace('"', '""') + '"')
    fields = pa.array(text.to_numpy(), pa.large_string(), from_pandas=True)
    return fields.take(pa.array(column.codes, mask=column.codes < 0)).fill_null("")


def write_rows(
    file: BinaryIO, columns: Iterable[EncodedColumn | np.ndarray], separator: str
) -> None:
    """Write a line for each row. A missing value, or the code -1, gives an empty field."""

    def join_fields(parts: list[pa.Array | pa.Scalar], delimiter: str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, pa.scalar(delimiter, pa.large_string()))

    rows = join_fields([_format_fields(column, separator) for column in columns], separator)
    lines = join_fields([rows, pa.scalar("", pa.large_string())], "\n")
    if len(lines):  # the lines are contiguous in Arrow's data buffer
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
