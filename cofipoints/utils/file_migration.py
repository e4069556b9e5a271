"""Output directories of releases 0.1.0 and 0.2.0, which have no manifest."""

import json
import re
import uuid
from contextlib import suppress
from pathlib import Path

from cofipoints.utils.file_writer import resolve_links

_JOURNAL_PATTERN = ".cofi-*.ready"  # lists files that 0.2.0 had committed when it was killed
_SIGNATURES = {
    ".md": rb"<!-- Written by cofipoints|\A## .*[Tt]est figures, (mean|one copy)|\A\r?\n\Z",
    ".tex": rb"\\cofiend",
    ".html": rb"<title>cofipoints report",
    ".csv": rb"\Adataset,method,",
    ".yaml": rb"(?ms)\A(?=.*^split:)(?=.*^search:)(?=.*^methods:)",
    ".png": rb"Software\0cofipoints",
    ".pdf": rb"(?s)\A%PDF-1.4\n%\xac\xdc.*/Creator \(cofipoints\)",  # not a paper that embeds one
    ".parquet": rb"cofipoints..?.?(The inner product|These vectors)",
}


def migrate_directory(directory: Path) -> dict[str, list[str]]:
    """Apply the journals in `directory`, and return the digests in its `.split-checksums`."""
    for journal in directory.glob(_JOURNAL_PATTERN):
        for name in json.loads(journal.read_bytes()):
            temporary_path = _get_temporary_path(directory / name, journal)
            with suppress(FileNotFoundError):  # it was renamed before the kill
                temporary_path.replace(resolve_links(directory / name))
            if (deletion_marker := temporary_path.with_suffix(".gone")).exists():
                (directory / name).unlink(missing_ok=True)
                deletion_marker.unlink()
        journal.unlink()
    checksums = directory / ".split-checksums"
    text = checksums.read_text(errors="replace") if checksums.is_file() else ""
    return {name: [digest] for name, digest in re.findall(r"(?m)^(\S+) (\w{64})$", text)}


def get_committed_path(path: Path) -> Path:
    """Return the temporary file that a journal would rename to `path`, or else `path`."""
    journals = path.parent.glob(_JOURNAL_PATTERN)
    return next(filter(Path.exists, (_get_temporary_path(path, file) for file in journals)), path)


def is_legacy_output(path: Path) -> bool:
    """Return whether the content of `path` is that of a table, a figure or an export."""
    content = path.read_bytes()
    if path.suffix in _SIGNATURES and re.search(_SIGNATURES[path.suffix], content):
        return True
    if re.fullmatch(r"paper\.png|study(-.*)?\.(png|pdf)", path.name) and b"Matplotlib v" in content:
        tables = path.with_name("table.tex")  # 0.1.0 signed no figure, and had no \cofifit
        latex = tables.read_bytes() if tables.is_file() else b""
        return rb"\cofiend" in latex and rb"\cofifit" not in latex
    return False


def _get_temporary_path(path: Path, journal: Path) -> Path:
    target, token = resolve_links(path), journal.stem.removeprefix(".cofi-")
    stem = uuid.uuid5(uuid.NAMESPACE_URL, ascii(target.name)).hex
    return target.with_name(f".{stem}.{token}.part")
