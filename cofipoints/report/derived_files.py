"""The files of a result directory that are derived from its stored results."""

from dataclasses import replace

import yaml

from cofipoints.experiment.results.storage import Results
from cofipoints.report.renderers.latex import render_latex
from cofipoints.report.summary_text import ReportSummary, build_summary
from cofipoints.report.table import ReportTable, render_markdown
from cofipoints.report.tables import build_all_tables
from cofipoints.utils.escaping import escape_markdown, make_slug, render_safe_csv
lazy from cofipoints.report.figures import study

type FileContents = dict[str, str | bytes]  # by relative path

HTML_FILE = "report.html"
_SIGNATURE = "<!-- Written by cofipoints from stored results. -->"


def build_derived_files(results: Results) -> FileContents:
    """Return the CSV summaries, the resolved config, the tables and, for a study, its plot."""
    run = results.run
    files: FileContents = {
        "summary.csv": render_safe_csv(results.summarize_metrics()),
        "copies.csv": render_safe_csv(results.tabulate_splits()),
        "resolved.yaml": yaml.safe_dump(run.config, sort_keys=False, default_flow_style=None),
    }
    if not run.rows:
        return files
    prefix = make_slug(f"{run.dataset} {run.study or ''}")
    tables = prefix_table_names(build_all_tables(results), prefix)
    files["table.md"] = render_markdown_report(build_summary({run.label: results}), tables)
    files["table.tex"] = render_latex(tables)
    if run.study:
        files["study.csv"] = study.render_study_csv([results])
        files |= study.plot_study([run]).get_files("study")
    return files


def prefix_table_names(tables: list[ReportTable], prefix: str) -> list[ReportTable]:
    """Return the tables with `prefix` in their names, for unique file names and LaTeX labels."""
    return [replace(table, name=f"{prefix}-{table.name}") for table in tables]


def render_markdown_report(summary: ReportSummary, tables: list[ReportTable]) -> str:
    """Return a Markdown document with the main results, the experimental setup and the tables."""
    blocks = [
        "## Main results",
        *map(escape_markdown, summary.main_results),
        "## Experimental setup",
        *map(escape_markdown, summary.setup),
        render_markdown(tables),
    ]
    return "\n\n".join(blocks) + f"\n{_SIGNATURE}\n"
