"""Infers a schema with pure functions: roles from a sample, then formats from distinct values."""

from cofipoints.data.events import TableSchema
from cofipoints.errors import ConfigError, DataError
from cofipoints.io.columns import date_formats, parsing, timestamps
from cofipoints.io.columns.encoded_column import Columns, SourceColumn
from cofipoints.io.feedback import DEFAULT_EVENT_WEIGHTS
from cofipoints.io.reader_options import NO_COLUMN, ROLES, format_advice
from cofipoints.io.schema.column_aliases import NON_ID_ALIASES, find_by_alias, normalize_name
from cofipoints.io.tables.base import IN_MEMORY, MATRIX, Header, Sample

_VALUE_OPTIONS = {"skip_missing", "min_rating", "events", "time_format"}
_DEFAULT_INDICES = {"user": 0, "item": 1, "rating": 2}
_DEFAULT_TIME_INDEX = 3
_MAX_LISTED_COLUMNS = 12


def create_schema(header: Header, indices: dict[str, int], **stored_options: object) -> TableSchema:
    """Return the schema with these column indices and the source's value options."""
    options = header.source.model_dump(include=_VALUE_OPTIONS, exclude_defaults=True)
    positions = {role: index + 1 for role, index in indices.items()}
    return TableSchema(
        header.names or [""] * header.column_count, stored_options | options | positions
    )


def infer_schema(header: Header, sample: Sample, timed: bool | None) -> TableSchema:
    """Return a table's schema. `timed` is as in `read`. Ambiguity raises `DataError`."""
    indices = find_required_columns(header, timed)
    for role in ("weight", "event", "rating", *(["time"] if timed is not False else [])):
        if role not in indices and getattr(header.source, role) is None:
            unused = {i: values for i, values in sample.items() if i not in indices.values()}
            indices.update((role, index) for index in _infer_role(role, header, unused, timed)[:1])
    return create_schema(header, indices)


def find_required_columns(header: Header, timed: bool | None) -> dict[str, int]:
    """Return the indices of the ID columns, and of the columns that the options require."""
    source = header.source
    required_by = {"user": True, "item": True, "rating": source.min_rating, "event": source.events}
    indices = {
        role: find_column(header, role)
        for role in ROLES
        if (getattr(source, role) or required_by.get(role)) is not None
        and (getattr(source, role) != NO_COLUMN or required_by.get(role) is not None)
        and not (timed is False and role in ("time", "basket"))
    }
    if indices["user"] == indices["item"]:
        raise DataError(f"{source.path}: user and item are the same column; give both options")
    return indices


def find_column(header: Header, role: str) -> int:
    """Return the index of a role's column, by its option, its name or its default position."""
    source, names, data_columns = header.source, header.names, header.data_columns
    explicit, is_id = getattr(source, role, None), role in ("user", "item")
    if isinstance(explicit, int):
        matches = [explicit - 1] if explicit <= header.column_count else []
    elif not names:
        has_default = explicit is None and role in _DEFAULT_INDICES
        matches = data_columns[_DEFAULT_INDICES[role] :][:1] if has_default else []
    else:
        matches = source.find_columns(role, names)
        if not matches and not explicit and is_id and len(data_columns) == 2:
            other_id = source.find_columns("item" if role == "user" else "user", names)
            remaining = [index for index in data_columns if index not in other_id]
            remaining = remaining if other_id else [remaining[_DEFAULT_INDICES[role]]]
            matches = [i for i in remaining if normalize_name(names[i]) not in NON_ID_ALIASES]
    if len(matches) == 1:
        return matches[0]
    labels = ", ".join(map(header.get_label, range(min(header.column_count, _MAX_LISTED_COLUMNS))))
    columns = f"the columns are {labels}" + ", ..." * (header.column_count > _MAX_LISTED_COLUMNS)
    columns = columns if names else f"there are {header.column_count} columns and no header"
    advice = format_advice(f"{role}=NAME", f"{role}=POSITION")
    if role == "user" and names and not source.item and not source.find_columns("item", names):
        advice += ", and likewise item=NAME"
    if is_id and not explicit and source.layout is None:
        advice += ". A row for each user needs layout=wide, layout=lists or layout=baskets"
        advice += ", and ids in a frame's index need reset_index()" * (header.format == IN_MEMORY)
    raise DataError(
        f"{source.path}: found {'more than one' if matches else 'no'} {role} column"
        f"{f' {explicit!r}' if explicit else ''}; {columns}; {advice}"
    )


def _infer_role(role: str, header: Header, unused: Sample, timed: bool | None) -> list[int]:
    """Return the unused columns that may have an optional role, by descending priority."""
    named = [index for index in find_by_alias(role, header.names) if index in unused]
    if role == "time":
        return _infer_time_column(header, unused, named, timed)
    if role == "rating":
        return _infer_boolean_column(header, unused, named)
    return [  # a column named "type" may describe the item instead of the event
        index
        for index in named
        if normalize_name(header.names[index]) != "type"
        or any(normalize_name(value) in DEFAULT_EVENT_WEIGHTS for value in unused[index])
    ]


def _infer_boolean_column(header: Header, unused: Sample, candidates: list[int]) -> list[int]:
    """Return the columns that may be a boolean rating; `resolve_schema` checks all their values."""
    times = find_by_alias("time", header.names) + find_by_alias("sequence", header.names)
    if not header.names:
        candidates = [index for index in header.data_columns[2:3] if index in unused]
        times = [index for index in unused if timestamps.are_timestamps(unused[index])]
    others = [index for index in header.data_columns if index in unused and index not in times]
    if len(others) == 1 and header.column_count - len(unused) == 2:
        candidates += others
    return [i for i in candidates if unused[i].empty or parsing.are_booleans(unused[i])]


def _infer_time_column(
    header: Header, unused: Sample, candidates: list[int], timed: bool | None
) -> list[int]:
    names = header.names
    # Small numbers in a column named "time" are as often durations.
    sequence_columns = [index for index in candidates if normalize_name(names[index]) != "time"]
    if not names:
        candidates = sorted(unused, key=lambda index: index != _DEFAULT_TIME_INDEX)
        sequence_columns = [_DEFAULT_TIME_INDEX] if timed and _DEFAULT_TIME_INDEX in unused else []
    populated = [index for index in candidates if not unused[index].empty]
    has_format = header.source.time_format is not None
    if matches := [i for i in populated if has_format or timestamps.are_timestamps(unused[i])]:
        return matches
    dates = [index for index in unused if date_formats.are_dates(unused[index])]
    sequence_columns += [index for index in find_by_alias("sequence", names) if index in unused]
    sequence_columns = [
        i for i in sequence_columns if parsing.match_pattern(unused[i][:9], r"-?[\d.,]+").any()
    ]
    if sequence_columns and not dates:
        return sequence_columns
    if ambiguous := dates or (populated if names or timed else []):
        advice = format_advice(header.format_option("time", ambiguous[0]))
        raise DataError(
            f"{header.source.path}: {header.get_label(ambiguous[0])} holds values such as "
            f"{unused[ambiguous[0]][0]!r:.40}; if they are the event times, {advice}"
            + ("" if timed else ", and otherwise time=none")
        )
    return candidates if names else []


def resolve_schema(
    header: Header, schema: TableSchema, columns: Columns, stored: TableSchema
) -> TableSchema:
    """Return `schema` with its `time_format`, and without inferred columns that hold no signal."""
    keys = dict(schema.keys)
    for role in ("weight", "event", "time"):
        if role in keys and columns[role].values.empty and not getattr(header.source, role):
            del keys[role]
    is_rated = "rating" in keys and "min_rating" not in keys
    if is_rated and not _is_boolean(header, keys["rating"] - 1, columns["rating"], stored):
        del keys["rating"]
    if "time" in keys and "time_format" not in keys:
        is_sequence = find_by_alias("sequence", [schema.columns[keys["time"] - 1]])
        preferred_format = timestamps.NUMBER if is_sequence else stored.keys.get("time_format")
        if time_format := timestamps.infer_time_format(columns["time"], preferred_format):
            keys["time_format"] = time_format
    if "basket" in keys and "time" not in keys:  # a later table's baskets are numbered after these
        keys["basket_count"] = stored.keys.get("basket_count", 0) + len(columns["basket"].values)
    return TableSchema(schema.columns, keys)


def _is_boolean(header: Header, index: int, column: SourceColumn, stored: TableSchema) -> bool:
    """Return whether a rating column without `min_rating` says which rows are positive."""
    path, name = header.source.path, header.names[index] if header.names else ""
    if not parsing.are_booleans(column.values):
        if header.source.rating:
            raise ConfigError(f"{path}: rating has no effect without min_rating")
        return False
    if header.source.rating or "rating" in stored.keys or find_by_alias("boolean", [name]):
        return True
    is_true = parsing.parse_booleans(column)[column.codes >= 0]
    if header.format == MATRIX or is_true.all() or not is_true.any():  # a constant column
        return False
    if find_by_alias("rating", [name]) or (not header.names and index == header.data_columns[2]):
        return True
    raise DataError(
        f"{path}: {header.get_label(index)} is boolean. If only true is positive, "
        f"{format_advice(header.format_option('rating', index))}; if every row is, rating=none"
    )
