"""The model file: an .npz of plain arrays with a JSON header.

Loading executes no code from the file, and imports no module merely because the file names it.

The arrays are `header`; `seen.*` for the training pairs, and `seen.log.*` for their events;
`passed.*` for the non-positive pairs; `popularity` for users without a history; and `ranker.*`.
"""

import io
import json
import os
import sys
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from cofipoints.data.array_keys import add_prefix, select_prefix
from cofipoints.data.event_columns import EventColumns
from cofipoints.data.events import Events, TableSchema
from cofipoints.data.pairs import Pairs
from cofipoints.errors import DivergedError, ModelFileError
from cofipoints.kernels.interaction_graph import CsrPattern
from cofipoints.ranking.popularity import compute_popularity
from cofipoints.ranking.ranker import Ranker
from cofipoints.utils.file_writer import StrPath, Writer
lazy from cofipoints.models.registry import BUILT_IN_METHODS, find_method, list_method_names

FORMAT_VERSION = 3
_CORRUPTION_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    MemoryError,
    RuntimeError,
    DivergedError,
    zipfile.BadZipFile,
)

type _Arrays = Mapping[str, np.ndarray]


class StoredModel(NamedTuple):
    """The content of a model file. `Model` and `Recommender` describe the fields."""

    method: str
    params: dict[str, Any]
    training_events: Events
    ranker: Ranker
    popularity: np.ndarray
    repeats: bool
    notes: tuple[str, ...]
    horizon: str | None
    holdout_ndcg: dict[str, float]


def is_model_file(path: Path) -> bool:
    """Return whether a file starts like a model file. It may be truncated."""
    with path.open("rb") as file:
        prefix = file.read(512)
    return prefix.startswith(b"PK") and b'{"cofipoints": ' in prefix


def write_model(target: StrPath | BinaryIO, model: StoredModel) -> None:
    """Write a model to a path or a binary stream."""
    if model.ranker.kind is None:
        raise ModelFileError(
            f"{model.method} cannot be saved: its ranker has no `kind`, and a file stores only "
            "arrays; return Factors, or a Ranker subclass that declares `kind`"
        )
    header = {
        "cofipoints": FORMAT_VERSION,
        "method": model.method,
        "params": model.params,
        "ranker": model.ranker.kind,
        "repeats": model.repeats,
        "notes": model.notes,
        "horizon": model.horizon,
        "holdout_ndcg": model.holdout_ndcg,
        "form": model.training_events.schema,
        **_list_ids(model.training_events),
    }
    weights = {key: np.asarray(array) for key, array in model.ranker.to_arrays().items()}
    if invalid_keys := [key for key, array in weights.items() if not _is_finite(array)]:
        raise ModelFileError(
            f"{model.method} cannot be saved: {invalid_keys[0]} is non-finite or non-numeric"
        )
    arrays = add_prefix("ranker", weights) | add_prefix(
        "seen", _convert_pairs(model.training_events.pairs)
    )
    if non_positive := model.training_events.non_positive_pairs:
        header["passed"] = _list_ids(non_positive)
        arrays |= add_prefix("passed", _convert_pairs(non_positive.pairs))
    header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
    output = (
        Writer().open_atomic(Path(target), is_model_file)
        if isinstance(target, str | os.PathLike)
        else nullcontext(target)
    )
    with output as file:
        np.savez(
            file, header=header_bytes, popularity=model.popularity, allow_pickle=False, **arrays
        )


def read_model(source: StrPath | BinaryIO) -> StoredModel:
    """Return the model in a file or a stream, validated, since kernels do not check bounds."""
    name = source if isinstance(source, str | os.PathLike) else "the stream"
    try:
        with (
            Path(source).open("rb")
            if isinstance(source, str | os.PathLike)
            else io.BytesIO(source.read()) as file,
            np.lib.npyio.NpzFile(file) as arrays,
        ):
            unpacked_size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            _require_valid(
                unpacked_size <= file.seek(0, os.SEEK_END)
            )  # models are never compressed
            header = json.loads(arrays["header"].tobytes())
            if header["cofipoints"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"it has model format {header['cofipoints']}; upgrade cofipoints"
                )
            return _build_model(header, dict(arrays))
    except OSError as error:
        raise ModelFileError(f"cannot read {name}: {error.strerror or error}") from None
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from None
    except _CORRUPTION_ERRORS:
        raise ModelFileError(
            f"{name} is not a model that `cofi fit` saved, or it is truncated or damaged"
        ) from None


def _upgrade_format(header: dict[str, Any], arrays: dict[str, np.ndarray], train: Pairs) -> None:
    """Add in place what a file of an earlier format lacks."""
    if header["cofipoints"] < 2:
        header |= {"repeats": False, "notes": ()}
        if header["ranker"] == "neupr":
            arrays["ranker.popularity"] = train.item_degrees.astype(np.int32)
    if header["cofipoints"] < 3:
        header |= {"horizon": None, "holdout_ndcg": {}}
        if header["method"] in ("poprank", "recent-popular"):
            arrays["popularity"] = arrays["ranker.item_biases"]
        else:
            arrays["popularity"] = compute_popularity(train)
        if (trends := arrays.get("ranker.parts.timeline.trends")) is not None:
            arrays["ranker.parts.timeline.cutoff_weight"] = np.array(float(trends.shape[1] == 1))


def _build_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> StoredModel:
    events, method = _build_events(header, select_prefix("seen", arrays)), str(header["method"])
    _upgrade_format(header, arrays, events.pairs)
    if "passed" in header:
        events = replace(
            events,
            non_positive_pairs=_build_events(header["passed"], select_prefix("passed", arrays)),
        )
    if header.get("form"):
        events = replace(events, schema=TableSchema(*header["form"]))
    weights, popularity = select_prefix("ranker", arrays), arrays["popularity"]
    _require_valid(all(map(_is_finite, [*weights.values(), popularity])))
    ranker = _find_ranker_class(header["ranker"], method).from_arrays(weights)
    _require_valid(ranker.fits(*events.pairs.shape) and popularity.shape == (len(events.items),))
    return StoredModel(
        method,
        dict(header["params"]),
        events,
        ranker,
        popularity,
        bool(header["repeats"]),
        tuple(header["notes"]),
        header["horizon"],
        dict(header["holdout_ndcg"]),
    )


def _find_ranker_class(kind: str, method: str) -> type[Ranker]:
    """Return the ranker class of `kind`, importing the registered methods that may define it."""
    if kind not in Ranker.kinds:
        # `list_method_names` scans the entry points of all installed packages, which is slow.
        names = BUILT_IN_METHODS if method in BUILT_IN_METHODS else list_method_names()
        for name in [method] if method in names else names:
            find_method(name)
    if kind not in Ranker.kinds:
        raise ModelFileError(
            f"this model of {method} has a ranker of the unknown kind {kind!r}; for a custom "
            "ranker, import its module in Python before loading, and otherwise upgrade cofipoints"
        )
    return Ranker.kinds[kind]


def fold_in_users(
    method: str, params: Mapping[str, object], ranker: Ranker, history: Pairs
) -> Ranker:
    """Call `Method.fold_in` of a loaded model's method, which must be registered or imported."""
    is_available = method in BUILT_IN_METHODS or method.partition(":")[0] in sys.modules
    if not is_available and method not in list_method_names():
        raise ModelFileError(
            f"{method} is not built in; to serve users from a history, "
            "import its module in Python first"
        )
    method_class = find_method(method)
    return method_class.fold_in(
        method_class.Params.from_values(params, "the model"), ranker, history
    )


def _build_events(ids: dict[str, Any], arrays: _Arrays) -> Events:
    users, items = pd.Index(ids["users"]), pd.Index(ids["items"])
    indptr, indices = arrays["starts"], arrays["members"]
    _require_valid(users.is_unique and items.is_unique)
    _validate_indptr(indptr, len(users))
    _require_valid(indices.dtype == np.uint32 and indices.shape == (indptr[-1],))
    is_ascending = indices[1:] > indices[:-1]
    is_ascending[indptr[1:-1] - 1] = True  # where the next row starts
    _require_valid(is_ascending.all() and indices.max() < len(items))
    columns = select_prefix("log", arrays)
    event_columns = _build_event_columns(columns, len(indices)) if columns else None
    return Events(users, items, Pairs(CsrPattern(indptr, indices), len(items), event_columns))


def _build_event_columns(arrays: _Arrays, pair_count: int) -> EventColumns:
    _validate_indptr(arrays["starts"], pair_count)
    columns = EventColumns(arrays["starts"], arrays.get("times"), arrays.get("weights"))
    times, weights, shape = columns.times, columns.weights, (len(columns),)
    _require_valid(times is None or times.shape == shape)
    _require_valid(weights is None or (weights.shape == shape and weights.min() > 0))
    return columns


def _validate_indptr(indptr: np.ndarray, row_count: int) -> None:
    _require_valid(indptr.dtype == np.uint32 and indptr.shape == (row_count + 1,))
    _require_valid(indptr[0] == 0 and (indptr[1:] > indptr[:-1]).all())


def _require_valid(condition: object) -> None:
    """Raise the `ValueError` that `read_model` reports as a damaged file."""
    if not condition:
        raise ValueError


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype.kind == "f":
        return bool(np.isfinite([array.min(initial=0), array.max(initial=0)]).all())
    return array.dtype.kind in "biu"


def _convert_pairs(pairs: Pairs) -> dict[str, np.ndarray]:
    indptr, indices = pairs.user_items
    event_columns = {} if pairs.event_columns is None else pairs.event_columns.to_arrays()
    return {"starts": indptr, "members": indices} | add_prefix("log", event_columns)


def _list_ids(events: Events) -> dict[str, list[object]]:
    return {"users": events.users.tolist(), "items": events.items.tolist()}
