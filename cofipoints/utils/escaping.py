"""Escapes user-supplied text for terminals, Markdown, LaTeX, file names and spreadsheets."""

import re
import unicodedata

lazy import pandas as pd

# Real IDs may start with +, - or @, so those are escaped only before a function call or a link.
_FORMULA = r"\s*(=|[-+@][\s\S]*[(|!])"

_MARKUP = r"[\\`*\[\]<>|&~$#]|(?<!\w)_|_(?!\w)"
_LIST_MARKER = r"^(\s*\d*)([-+.)])(?=\s|$)"

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi "
    "psi omega"
)
_LATEX_BY_CHARACTER = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*`"},  # braces separate them from a preceding command
    **{char: f"${char}$" for char in "<>|"},
    **{
        char: f"$\\{name}$"
        for char, name in zip("αβγδεζηθκλμνξπρστφχψω", _GREEK_NAMES.split(), strict=True)
    },
    **{"\\": r"$\backslash$", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "†": r"$\dagger$", "↓": r"$\downarrow$"},
    **{"–": "--", "—": "---", "’": "'", "ß": r"{\ss}", "ø": r"{\o}", "ł": r"{\l}", "Ł": r"{\L}"},
}
_LATEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030b\u030c\u0327", "`'^~\"rHvc", strict=True)
)


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters except newlines, so that a terminal interprets none."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text
    )


def escape_to_one_line(text: str) -> str:
    """Escape non-printable characters, and replace newlines with spaces."""
    return escape_control_characters(text).replace("\n", " ")


def format_code_point(char: str) -> str:
    """Return the code point notation of `char`, such as U+4E2D."""
    return f"U+{ord(char):04X}"


def make_slug(text: str) -> str:
    """Return a slug of at most 60 characters that is a valid file name and LaTeX label."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:60].strip("-") or "data"


def escape_markdown(text: str) -> str:
    """Return one line of Markdown that renders as `text`."""
    return re.sub(_LIST_MARKER, r"\1\\\2", re.sub(_MARKUP, r"\\\g<0>", escape_to_one_line(text)))


def replace_unsupported_characters(text: str) -> str:
    """Replace each character that pdfLaTeX cannot typeset without packages by its code point."""
    composed = unicodedata.normalize("NFC", escape_to_one_line(text))
    return "".join(
        char if _convert_to_latex(char) else format_code_point(char) for char in composed
    )


def escape_latex(text: str) -> str:
    """Return ASCII LaTeX that renders as `text`, with no dash ligatures."""
    segments = re.split(r"(?<=-)(?=-)", replace_unsupported_characters(text))
    return "{}".join("".join(map(_convert_to_latex, part)) for part in segments)


def _convert_to_latex(char: str) -> str:
    """Return the LaTeX for `char`, or an empty string if it is unsupported."""
    if char in _LATEX_BY_CHARACTER or char.isascii():
        return _LATEX_BY_CHARACTER.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and accent in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[accent]}{{{letter}}}"
    return ""


def escape_formulas(values: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each value that a spreadsheet would evaluate as a formula."""
    return values.mask(values.str.match(_FORMULA), "'" + values)


def render_safe_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV, with `escape_formulas` applied to its string columns."""
    escaped = frame.apply(
        lambda column: escape_formulas(column) if column.dtype == "str" else column
    )
    return escaped.to_csv(index=False, lineterminator="\n", float_format="%.6f")
