"""Options and option parsers that several commands share."""

from typing import Annotated, Any

import typer
from typer import Option

lazy from cofipoints.io.reader_options import ReaderOptions

MinRatingOption = Annotated[
    float | None,
    Option(metavar="NUMBER", help="The lowest rating of a positive row. [default: no minimum]"),
]
ReadOption = Annotated[
    list[str] | None,
    Option(
        "--read",
        metavar="KEY=VALUE",
        help="A reader option; repeatable. Columns, by name or 1-based position: user, item, "
        "rating, weight, event, time, basket; the value none disables an inferred rating, weight, "
        "event or time. Other keys: events, time_format, layout, skip_missing, separator, quotes, "
        "header, sheet, encoding.",
    ),
]


def parse_comma_list(text: str | None) -> list[str] | None:
    """Return the non-empty elements of a comma-separated list, or None if there is no text."""
    return [name.strip() for name in text.split(",") if name.strip()] if text else None


def parse_assignments(arguments: list[str] | None, flag: str) -> dict[str, str]:
    """Return the values of the repeated KEY=VALUE option `flag`, by key."""
    values = {}
    for argument in arguments or ():
        key, separator, value = argument.partition("=")
        if not separator or key.strip() in values:
            raise typer.BadParameter(
                f"{argument!r} is not KEY=VALUE, or repeats a key", param_hint=flag
            )
        values[key.strip()] = value
    return values


def parse_reader_options(arguments: list[str] | None, min_rating: float | None) -> dict[str, Any]:
    """Return the validated reader options of `--read` and `--min-rating`."""
    options: dict[str, Any] = {
        key: int(value) if value.isdecimal() else value
        for key, value in parse_assignments(arguments, "--read").items()
    }
    if min_rating is not None:
        options["min_rating"] = min_rating
    ReaderOptions.from_values(options, "--read")
    return options
