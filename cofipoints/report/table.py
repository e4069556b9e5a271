"""A format-independent table, and its Markdown renderer."""

from dataclasses import dataclass, field
from itertools import groupby

from cofipoints.utils.escaping import escape_markdown

BETTER_MARKER, WORSE_MARKER = "*", "†"  # cell suffixes for a significant difference


class BestCell(str):
    """The best cell of a column."""


class SecondBestCell(str):
    """The second-best cell of a column."""


@dataclass(frozen=True)
class ReportTable:
    """A table of unescaped text cells. Each renderer applies the escaping of its format."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    text_column_count: int = 1  # the number of leading, left-aligned columns
    name: str = "table"  # used in its LaTeX label and file name
    column_groups: list[str] = field(default_factory=list)  # empty, or one heading per column
    separator_index: int | None = None  # the row that a horizontal rule precedes

    @property
    def group_spans(self) -> list[tuple[str, int]]:
        """The heading and the column count of each column group."""
        return [(heading, len(list(columns))) for heading, columns in groupby(self.column_groups)]


def render_markdown(tables: list[ReportTable]) -> str:
    """Return the tables as Markdown, each with its title and notes."""
    blocks = []
    for table in tables:
        header = table.header
        if table.column_groups:
            header = [
                " ".join(pair).strip() for pair in zip(table.column_groups, header, strict=True)
            ]
        rule = (
            "|---" * table.text_column_count
            + "|--:" * (len(header) - table.text_column_count)
            + "|"
        )
        body = "\n".join([_render_row(header), rule, *map(_render_row, table.rows)])
        blocks += [f"## {escape_markdown(table.title)}", body, *map(escape_markdown, table.notes)]
    return "\n\n".join(blocks) + "\n"


def _render_row(cells: list[str]) -> str:
    return f"| {' | '.join(map(_render_cell, cells))} |"


def _render_cell(cell: str) -> str:
    if isinstance(cell, BestCell):
        return f"**{escape_markdown(cell)}**"
    if isinstance(cell, SecondBestCell):
        return f"<ins>{escape_markdown(cell)}</ins>"
    return escape_markdown(cell)
