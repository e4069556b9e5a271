"""Writes a model's embeddings as Parquet files, for a vector index."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from cofipoints.data.events import Events
from cofipoints.progress import Watcher
from cofipoints.ranking.ranker import Ranker
from cofipoints.serving.result_table import convert_ids_to_arrow
from cofipoints.utils.file_manifest import OutputDirectory
from cofipoints.utils.parallel import run_interruptibly

_METADATA_KEY = b"cofipoints"
_EXACT_DESCRIPTION = "The inner product of a user's and an item's vector is the model's score."
_INEXACT_DESCRIPTION = (
    "These vectors are only a part of the model: their inner products are not its scores, "
    "and rank the items differently from `cofi recommend`."
)


def write_embeddings(
    output_directory: Path, ranker: Ranker, training_events: Events, watcher: Watcher
) -> None:
    """Write users.parquet and items.parquet, and report whether they reproduce the scores."""
    directory = OutputDirectory(output_directory)
    directory.check_files(["users.parquet", "items.parquet"])
    vectors = run_interruptibly(lambda: ranker.vectors(training_events.pairs))
    description = _EXACT_DESCRIPTION if vectors.is_exact else _INEXACT_DESCRIPTION
    contents = {
        "users.parquet": _serialize_vectors(
            "user", training_events.users, vectors.users, description
        ),
        "items.parquet": _serialize_vectors(
            "item", training_events.items, vectors.items, description
        ),
    }
    # items.parquet is deleted first, so that a killed process cannot leave files of two models.
    directory.write_files({"items.parquet": None}, contents)
    watcher.note(
        f"Wrote {' and '.join(contents)} in {output_directory}, with vectors of "
        f"{vectors.items.shape[1]} dimensions. {description}"
    )


def _serialize_vectors(id_name: str, ids: pd.Index, matrix: np.ndarray, description: str) -> bytes:
    """Return a Parquet file with the columns `id_name` and vector, a fixed-size float32 list."""
    values = np.ascontiguousarray(matrix, np.float32).ravel()
    vectors = pa.FixedSizeListArray.from_arrays(values, matrix.shape[1])
    columns, buffer = {id_name: convert_ids_to_arrow(ids), "vector": vectors}, io.BytesIO()
    parquet.write_table(pa.table(columns, metadata={_METADATA_KEY: description}), buffer)
    return buffer.getvalue()
