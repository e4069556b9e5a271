"""Font fallback and label wrapping for arbitrary Unicode text."""

import textwrap
import unicodedata
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, patheffects
from matplotlib.artist import Artist
from matplotlib.text import Text

from cofipoints.utils.escaping import escape_to_one_line, format_code_point

DEFAULT_FONT = "DejaVu Sans"  # bundled with matplotlib
_MAX_LINES = 3


@cache
def find_font_family(char: str) -> str | None:
    """Return the first installed font family with a glyph for `char`, or None."""
    families = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style) == (400, "normal")
        and not font.name.startswith("Last Resort")  # maps every character to a placeholder glyph
    }
    fallbacks = sorted(families, key=lambda name: ("Sans" not in name, name))
    for family in [DEFAULT_FONT, *fallbacks]:
        with suppress(OSError, RuntimeError, ValueError):  # a deleted or bitmap-only font
            path = font_manager.findfont(font_manager.FontProperties(family=[family]))
            if (font := font_manager.get_font(path)).scalable and font.get_char_index(ord(char)):
                return family
    return None


def wrap_label(text: str, width: int) -> str:
    """Wrap `text` at `width` characters, replacing those that no font has by code points."""
    printable = "".join(
        char if find_font_family(char) else format_code_point(char)
        for char in escape_to_one_line(text)
    )
    if any(unicodedata.east_asian_width(char) == "W" for char in printable):
        width = width * 3 // 5  # CJK characters are about 5/3 as wide
    return textwrap.fill(printable, width, max_lines=_MAX_LINES, placeholder="…")


def apply_fallback_fonts(artist: Artist) -> None:
    """Add the fallback fonts that each `Text` in `artist` requires.

    Text with a fallback font is drawn as paths, since that font may not be TrueType.
    """
    for text in artist.findobj(Text):
        families = {
            find_font_family(char) or DEFAULT_FONT for char in text.get_text().replace("\n", "")
        }
        if fallbacks := sorted(families - {DEFAULT_FONT}):
            text.set_fontfamily([DEFAULT_FONT, *fallbacks])
            text.set_path_effects([patheffects.Normal()])
