"""Byte-level passes over a chunk of text, before Arrow parses it."""

import re

import numpy as np
import pyarrow.compute as pc


def collapse_whitespace(text: bytes) -> bytes:
    """Return lines with single spaces between the fields, none around them, and no comments."""
    text = re.sub(rb"(?m)^# .*", b"", text) if b"#" in text else text
    codes = np.frombuffer(b"\n" + text.replace(b"\t", b" "), np.uint8)
    for shift in (-1, 1):
        is_redundant = (codes == ord(" ")) & np.roll(codes <= ord(" "), shift)
        codes = codes[~is_redundant] if is_redundant.any() else codes
    return codes[1:].tobytes()


def has_open_quote(text: bytes, delimiter: str) -> bool:
    """Return whether a line ends inside a quoted field."""
    escaped = rf"\x{ord(delimiter):02x}"
    quoted, unquoted = r'"([^"\r\n]|"")*', rf'([^"\r\n{escaped}][^\r\n{escaped}]*)?'
    pattern = rf'(^|[\r\n])(({quoted}")?{unquoted}{escaped})*{quoted}[\r\n]'
    return b'"' in text and pc.match_substring_regex(text, pattern).as_py()


def has_zero_prefix(text: bytes, delimiter: str) -> bool:
    """Return whether a field may start like 007 or 0x7, which Arrow would parse as 7."""
    codes = np.frombuffer(text, np.uint8)
    previous, first, second = codes[:-2], codes[1:-1], codes[2:]
    starts_field = (previous <= ord('"')) | (previous == ord(delimiter))
    is_padded = (first == ord("0")) & (second >= ord("0")) & (second != ord(delimiter))
    return bool(re.match(rb"0\w", text) or (starts_field & is_padded).any())
