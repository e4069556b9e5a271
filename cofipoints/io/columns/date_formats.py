"""Guesses and applies `strptime` formats. Thread-safe: no warning filter is changed."""

import re
from contextlib import suppress
from datetime import datetime

import pandas as pd

from cofipoints.errors import ConfigError

DIGIT_FORMATS = {  # by digit count; an integer has lost its leading zero
    6: ["%y%m%d", "%d%m%y", "%m%d%y", "%Y%m"],
    **{count: ["%Y%m%d", "%d%m%Y", "%m%d%Y"] for count in (7, 8)},
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"JST": 9, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7}
_ZONE_HOURS |= {"PDT": -7, "PST": -8}
_ZONE = rf"\b({'|'.join(_ZONE_HOURS)})\b(?![+-])"
_DIRECTIVES = {  # applied in order
    r"(?<!\d)\d\d?:\d\d:\d\d(?=.*[AP]M)": "%I:%M:%S",
    r"(?<!\d)\d\d?:\d\d(?=.*[AP]M)": "%I:%M",
    r"(?<![\d:])\d\d?:\d\d:\d\d": "%H:%M:%S",
    r"(?<![\d+-])\d\d?:\d\d": "%H:%M",
    r"(?<=%S[.,])\d+": "%f",
    r"(?<![a-z])[AP]M\b": "%p",
    r"(%[MSfp] ?)(Z|[+-]\d\d:?\d\d)": r"\1%z",
    r"\b(mon|tues|wednes|thurs|fri|satur|sun)day\b": "%A",
    r"\b(mon|tue|wed|thu|fri|sat|sun)\b": "%a",
    r"(jan|feb|ma|apr|ju|aug|sep|oct|nov|dec)[a-z]*": "%b",
}


def _format_zone(match: re.Match[str]) -> str:
    return f"{_ZONE_HOURS[match[1]]:+03}00"


def guess_formats(text: str) -> set[str]:
    """Return the formats of a full date that fit `text`. Versions and number lists have none."""
    text = re.sub(_ZONE, _format_zone, text)
    if re.fullmatch(r"\d{4}([-/.]\d\d?[-/.]\d\d?([T ][\d:.,+ Z-]+)?|\d{4}T[\d:.+Z-]+)", text):
        return {"ISO8601"}
    if not 6 <= len(text) <= 60 or re.fullmatch(r"\d\.\d+\.\d\d?|[\d ,]+ \d\d?|[\d,]+", text):
        return set()
    template = text = re.sub(r"([.,]\d{6})\d+", r"\1", text)
    for pattern, directive in _DIRECTIVES.items():
        template = re.sub(pattern, directive, template, count=1, flags=re.IGNORECASE)
    if re.search(r"[^\d /.,:T年月日-]", re.sub(r"%[IMSHfpzAab]", "", template)):
        return set()
    literals, formats = re.split(r"\d+", template), set()
    orders = ["dY", "Yd", "dy"] if "%b" in template else ["dmY", "mdY", "Ymd", "dmy", "mdy", "ymd"]
    for order in (order for order in orders if len(order) == len(literals) - 1):
        candidate = literals[0] + "".join(map("%{}{}".format, order, literals[1:], strict=True))
        for variant in {candidate, candidate.replace("%b", "%B")}:
            with suppress(ValueError, re.error):
                datetime.strptime(text, variant)
                formats.add(variant)
    return formats


def are_dates(sample: pd.Index) -> bool:
    """Return whether at least half of the first values of a text sample are dates."""
    first_values = sample[:9].tolist()
    return sum(bool(guess_formats(text)) for text in first_values) >= max(len(first_values) / 2, 1)


def parse_dates(values: pd.Index, time_format: str) -> pd.DatetimeIndex:
    """Return UTC dates, with NaT for the values that do not match `time_format`."""
    text = values.astype(str)
    if re.fullmatch("(%[YymdHMS])+", time_format):
        text = text.str.removesuffix(".0").str.zfill(len(time_format) + 2 * ("Y" in time_format))
    elif (time_format == "ISO8601" or "%z" in time_format) and text.str.contains("[TC]$|T ").any():
        text = text.str.replace(_ZONE, _format_zone, regex=True)
    text = text.where(text.str.contains(r"\d"))  # pandas reads "now" and "today" from the clock
    try:
        return pd.to_datetime(text, format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ConfigError(f"time_format: {error}") from None
