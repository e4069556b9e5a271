"""Renders tables as LaTeX floats that fit the column or page width of a paper.

Estimated widths select `table` or `table*`, and split a table that exceeds a page. TeX then
measures each table, and reduces the font size if the document is narrower than estimated.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from cofipoints.report.table import (
    BETTER_MARKER,
    WORSE_MARKER,
    BestCell,
    ReportTable,
    SecondBestCell,
)
from cofipoints.utils.escaping import escape_latex, replace_unsupported_characters

_PREAMBLE = r"""% Written by cofipoints. It compiles standalone, or through \input in a paper.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\cofiend{}\else
  \documentclass{article}\usepackage[margin=2cm]{geometry}
  \IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}
  \def\cofiend{\end{document}}\begin{document}
\fi
\ifdefined\toprule\else % fallback rules for a document without booktabs
  \def\toprule{\hline}\def\midrule{\hline}\def\bottomrule{\hline}\def\cmidrule(#1){\cline}
\fi
\providecommand{\cofifit}[1]{% typesets a tabular in the largest font size that fits \linewidth
  \sbox0{\footnotesize\tabcolsep4pt #1}%
  \ifdim\wd0>\linewidth\sbox0{\scriptsize\tabcolsep2.5pt #1}\fi
  \ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{.99\linewidth}{!}{\usebox0}}%
    \else\sbox0{\tiny\tabcolsep1pt #1}\fi\fi
  \smallskip\usebox0\par}
"""

# Widths are in points at \footnotesize.
_COLUMN_WIDTH, _PAGE_WIDTH = 250, 510  # the maxima that fit a two-column article at \scriptsize
_MAX_UNSPLIT_WIDTH = 580  # up to this width, a smaller font is more readable than a second float
_COLUMN_PADDING = 8
_CHARACTER_WIDTHS = {
    **dict.fromkeys(" .,:()iljt", 2.8),
    **dict.fromkeys("±%@+=<>&#mw", 6.6),
    **dict.fromkeys("MW", 8.7),
}
_LINES_PER_PAGE = 36
_OPTIONAL_BREAK = r"\hfil\penalty0\hfilneg{}"  # works in a line without stretchable spaces too
_MARKERS = {BETTER_MARKER: r"\rlap{$^*$}", WORSE_MARKER: r"\rlap{$^\dagger$}"}


def render_latex(tables: list[ReportTable]) -> str:
    """Return a LaTeX file of floats, each with a caption and the label `tab:{table.name}`."""
    floats = [_render_float(part) for table in tables for part in _split_table(table)]
    return "\n".join([_PREAMBLE, *floats, "\\cofiend\n"])


def _split_table(table: ReportTable) -> Iterator[ReportTable]:
    """Yield subtables that each fit a page."""
    heights = [max(len(_wrap_cell(cell, table)) for cell in row) for row in table.rows]
    parts = [
        _select_subtable(table, row_indices, column_indices)
        for column_indices in _partition_columns(table)
        for row_indices in _partition_indices(dict(enumerate(heights)), _LINES_PER_PAGE)
    ]
    yield parts[0]
    for part_number, part in enumerate(parts[1:], 2):
        title, name = f"{table.title} (continued)", f"{table.name}-part{part_number}"
        yield replace(part, title=title, name=name, notes=[])


def _select_subtable(table: ReportTable, rows: list[int], value_columns: list[int]) -> ReportTable:
    """Select rows and columns by index. The text columns are always included."""
    columns = [*range(table.text_column_count), *value_columns]
    groups, separator_index = table.column_groups, table.separator_index
    return replace(
        table,
        header=[table.header[column] for column in columns],
        column_groups=[groups[column] for column in columns] if groups else [],
        rows=[[table.rows[row][column] for column in columns] for row in rows],
        separator_index=rows.index(separator_index) if separator_index in rows[1:] else None,
    )


def _partition_columns(table: ReportTable) -> list[list[int]]:
    """Partition the value columns by page. A column group is split only if it exceeds a page."""
    widths, groups = _estimate_column_widths(table), table.column_groups
    capacity = _PAGE_WIDTH - sum(widths[: table.text_column_count])
    columns = range(table.text_column_count, len(widths))
    if sum(widths) <= _MAX_UNSPLIT_WIDTH:
        return [list(columns)]
    pages: list[list[int]] = [[]]
    for _, group in groupby(columns, lambda column: groups and groups[column]):
        for chunk in _partition_indices({column: widths[column] for column in group}, capacity):
            if pages[-1] and sum(widths[column] for column in pages[-1] + chunk) > capacity:
                pages.append([])
            pages[-1] += chunk
    return pages


def _partition_indices(sizes: dict[int, float], capacity: float) -> list[list[int]]:
    """Split the keys of `sizes`, in order, into chunks whose total size is within `capacity`."""
    chunks: list[list[int]] = [[]]
    for index, size in sizes.items():
        if chunks[-1] and sum(sizes[previous] for previous in chunks[-1]) + size > capacity:
            chunks.append([])
        chunks[-1].append(index)
    return chunks


def _wrap_cell(cell: str, table: ReportTable) -> list[str]:
    width = min(32, 72 // table.text_column_count)
    return textwrap.wrap(replace_unsupported_characters(cell), width) or [""]


def _wrap_heading(heading: str, span: int) -> list[str]:
    return textwrap.wrap(replace_unsupported_characters(heading), max(12, 8 * span)) or [""]


def _estimate_width(lines: list[str]) -> float:
    """Return the approximate width of the widest line, in points."""
    return max(
        sum(_CHARACTER_WIDTHS.get(char, 6.4 if char.isupper() else 4.3) for char in line)
        for line in lines
    )


def _estimate_column_widths(table: ReportTable) -> list[float]:
    """Return the approximate width of each column, including its padding."""
    widths = [
        max(
            _estimate_width(_wrap_cell(cell, table)) * (1.12 if isinstance(cell, BestCell) else 1)
            for cell in cells
        )
        for cells in zip(table.header, *table.rows, strict=True)
    ]
    for column, heading in enumerate(table.column_groups):
        span = table.column_groups.count(heading)
        widths[column] = max(widths[column], _estimate_width(_wrap_heading(heading, span)) / span)
    return [width + _COLUMN_PADDING for width in widths]


def _render_float(table: ReportTable) -> str:
    fits_column = sum(_estimate_column_widths(table)) <= _COLUMN_WIDTH
    environment, placement = ("table", "htbp") if fits_column else ("table*", "tp")
    column_spec = "l" * table.text_column_count + "r" * (
        len(table.header) - table.text_column_count
    )
    body = [_render_row(row, table) for row in table.rows]
    if table.separator_index:
        body.insert(table.separator_index, r"\midrule")
    lines = [
        rf"\begin{{{environment}}}[{placement}]\centering",
        rf"\caption{{{_render_text(table.title)}}}\label{{tab:{table.name}}}",
        rf"\cofifit{{\begin{{tabular}}{{{column_spec}}}",
        r"\toprule",
        *_render_group_headings(table),
        _render_row(table.header, table),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if notes := _render_text(" ".join(table.notes)):
        lines.append(rf"\smallskip\parbox{{\linewidth}}{{\scriptsize {notes}}}")
    return "\n".join([*lines, rf"\end{{{environment}}}", ""])


def _render_group_headings(table: ReportTable) -> list[str]:
    """Return the row of group headings and the line of their rules; empty without groups."""
    cells, rules, first_column = [], [], 1
    for heading, span in table.group_spans:
        text = _render_multiline_cell(_wrap_heading(heading, span), "b", "c")
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{text}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + span - 1}}}")
        first_column += span
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _render_row(cells: list[str], table: ReportTable) -> str:
    text_cells = [
        _render_multiline_cell(_wrap_cell(cell, table), "t", "l")
        for cell in cells[: table.text_column_count]
    ]
    return (
        " & ".join([*text_cells, *map(_render_value_cell, cells[table.text_column_count :])])
        + r" \\"
    )


def _render_value_cell(cell: str) -> str:
    if cell.endswith((BETTER_MARKER, WORSE_MARKER)):
        return _render_value_cell(cell[:-1]) + _MARKERS[cell[-1]]
    text = escape_latex(re.sub(r"(?<!\w)-(?=\d)", "−", cell))
    if isinstance(cell, BestCell):
        return rf"\textbf{{{text}}}"
    if isinstance(cell, SecondBestCell):
        return rf"\underline{{{text}}}"
    return text


def _render_multiline_cell(lines: list[str], position: str, alignment: str) -> str:
    text = r"\\".join(map(escape_latex, lines))
    if len(lines) == 1:
        return text
    return rf"\begin{{tabular}}[{position}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _render_text(text: str) -> str:
    """Escape a caption or note, and allow line breaks inside long words such as file names."""
    segments = re.split(r"(\S{16})(?=\S{4})", replace_unsupported_characters(text))
    return _OPTIONAL_BREAK.join(escape_latex(segment) for segment in segments if segment)
