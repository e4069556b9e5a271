"""The HTML renderer."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from cofipoints.report.derived_files import FileContents
from cofipoints.report.figures.style import RenderedFigure
from cofipoints.report.summary_text import ReportSummary
from cofipoints.report.table import (
    BETTER_MARKER,
    WORSE_MARKER,
    BestCell,
    ReportTable,
    SecondBestCell,
)
from cofipoints.utils.escaping import escape_to_one_line


@dataclass
class Section:
    """A section of the report."""

    title: str
    tables: list[ReportTable] = field(default_factory=list)
    figures: dict[str, RenderedFigure] = field(default_factory=dict)  # by file stem
    csv_files: FileContents = field(default_factory=dict)


def render_html(summary: ReportSummary, sections: list[Section]) -> str:
    """Return a self-contained HTML document, with the plots as data URLs."""
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_to_one_line(value) if type(value) is str else value,
    )
    environment.tests["best"] = lambda cell: isinstance(cell, BestCell)
    environment.tests["second_best"] = lambda cell: isinstance(cell, SecondBestCell)
    environment.tests["significant"] = lambda cell: cell.endswith((BETTER_MARKER, WORSE_MARKER))
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(
        Path(__file__).with_name("report_template.html").read_text("utf-8")
    )
    return template.render(summary=summary, sections=sections).lstrip()
