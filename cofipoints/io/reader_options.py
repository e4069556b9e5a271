"""The validated reader options."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cofipoints.io.schema.column_aliases import find_by_alias, find_by_name
from cofipoints.utils.validation import Settings

ColumnName = Annotated[int, Field(ge=1)] | str  # a position is 1-based
NO_COLUMN = "none"  # disables the inference of an optional column
ROLES = "user", "item", "rating", "weight", "event", "time", "basket"


class ReaderOptions(Settings):
    """Options for reading a table. docs/reading.md explains each key."""

    layout: Literal["pairs", "lists", "baskets", "wide"] | None = None
    user: ColumnName | None = None
    item: ColumnName | None = None
    skip_missing: bool = False
    rating: ColumnName | None = None
    min_rating: float | None = None
    weight: ColumnName | None = None
    event: ColumnName | None = None
    events: dict[str, float] | None = Field(None, min_length=1)
    time: ColumnName | None = None
    time_format: str | None = None
    basket: ColumnName | None = None
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    encoding: str = "utf-8-sig"
    sheet: ColumnName | None = None

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "".encode(name)  # also rejects non-text codecs, such as zlib
        except LookupError, ValueError:
            raise ValueError(f"unknown encoding {name!r}") from None
        return name

    @field_validator("separator")
    @classmethod
    def _parse_separator(cls, text: str | None) -> str | None:
        text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
        if text is not None and not re.fullmatch(r"::|[ !#-~\t]", text):
            raise ValueError(f"should be one character, tab, space or ::, not {text!r:.20}")
        return text

    @field_validator("events", mode="before")
    @classmethod
    def _parse_events(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(event_type): weight for event_type, weight in value.items()}
        if not isinstance(value, str):
            return value
        entries = [entry.rpartition(":") for entry in value.strip("{} ").split(",")]
        weights = {event_type.strip(): weight.strip() for event_type, _, weight in entries}
        if "" in weights or len(weights) < len(entries):
            raise ValueError("should name each event type once, as in view:1,purchase:5")
        return weights

    @model_validator(mode="after")
    def _validate_layout_keys(self) -> Self:
        supported = {"lists": ["user"], "wide": ["user", "min_rating"], "baskets": []}
        for key in (*ROLES, "events", "min_rating") if self.layout in supported else ():
            if getattr(self, key) is not None and key not in supported[str(self.layout)]:
                raise ValueError(f"{key} has no effect with the layout {self.layout}")
        return self


class Source(ReaderOptions):
    """A path with its reader options."""

    path: Path


class InputSource(Source):
    """A source that is being read. `stored_names` holds a stored schema's column name by role."""

    stored_names: dict[str, str] = {}

    def find_columns(self, role: str, names: list[str]) -> list[int]:
        """Return the indices in `names` of a role's explicit, else stored, else standard name."""
        if isinstance(explicit_name := getattr(self, role, None), str):
            return find_by_name(explicit_name, names)
        alias = next((names[index] for index in find_by_alias(role, names)), "")
        return find_by_name(self.stored_names.get(role, ""), names) or find_by_name(alias, names)


def format_advice(*assignments: str) -> str:
    """Return the end of an error message that lists alternative reader options."""
    return f"give {' or '.join(assignments)} (after --read, or under data in a config)"
