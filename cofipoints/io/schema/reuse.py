"""Matches a stored schema to a later table, such as a request's history, by column name."""

from cofipoints.data.events import TableSchema
from cofipoints.io.schema.column_aliases import find_by_name
from cofipoints.io.schema.inference import create_schema, find_required_columns, infer_schema
from cofipoints.io.tables.base import Table

_ROLE_OF_OPTION = {"skip_missing": "user", "min_rating": "rating", "events": "event"}


def match_schema(table: Table, stored: TableSchema, timed: bool | None) -> TableSchema:
    """Return the schema of a later table. Explicit options override the stored ones."""
    header, source, stored_indices = table.header, table.header.source, stored.get_indices()
    indices = find_required_columns(header, timed)
    if header.names:
        ignored = [n for i, n in enumerate(stored.columns) if i not in stored_indices.values()]
        matches = {
            role: index
            for role in ("rating", "weight", "event", "time", "basket")
            for index in source.find_columns(role, header.names)[:1]
            if not find_by_name(header.names[index], ignored)
            and (role != "time" or "time" in stored_indices or not stored.columns)
        }
    elif header.column_count == len(stored.columns) and (
        not any(stored.columns) or (stored_indices["user"], stored_indices["item"]) == (0, 1)
    ):
        matches = stored_indices
        indices |= {role: i for role, i in matches.items() if not getattr(source, role)}
    else:  # neither names nor positions can be matched, so the default column order applies
        matches = infer_schema(header, table.read_sample(), timed).get_indices()
        matches.update(("rating", i) for i in {*header.data_columns[2:3]} - {*matches.values()})
    # Stored roles take precedence where one column has a standard name of two roles.
    for role in sorted(matches, key=lambda role: (role not in stored_indices, role == "rating")):
        is_free = role in stored_indices or matches[role] not in indices.values()
        if is_free and getattr(source, role) is None:
            indices.setdefault(role, matches[role])
    if timed is False:
        indices = {role: index for role, index in indices.items() if role not in ("time", "basket")}
    options = {
        option: stored.keys[option]
        for option, role in _ROLE_OF_OPTION.items()
        if option in stored.keys and role in indices and option not in source.model_fields_set
    }
    return create_schema(header, indices, **options)
