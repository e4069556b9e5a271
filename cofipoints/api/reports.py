"""`write_report`: generates a report from stored results."""

import os
from collections.abc import Iterable
from pathlib import Path

from cofipoints.utils.file_writer import StrPath
lazy from cofipoints.report.report_writer import write_report_files


def write_report(folders: StrPath | Iterable[StrPath], out: StrPath | None = None) -> Path:
    """Write tables, plots and one HTML page from stored results, as `cofi report` does.

    Args:
        folders: One or several result directories, or directories that contain them up to three
            levels down.
        out: The output directory. The default is `report/`, inside a single directory or beside
            the first of several; each result directory's own tables are then regenerated too.

    Returns:
        The path of `report.html`.

    Raises:
        CofiError: If a directory has no results or damaged ones, or if a file that was edited or
            is not part of a report would be replaced.
    """
    directories = [folders] if isinstance(folders, str | os.PathLike) else folders
    return write_report_files(list(map(Path, directories)), Path(out) if out else None)
