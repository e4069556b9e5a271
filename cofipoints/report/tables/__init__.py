"""Selects the tables of a result directory."""

from cofipoints.experiment.results.storage import Results
from cofipoints.report.formatting import build_row_labels
from cofipoints.report.table import ReportTable
from cofipoints.report.tables.details import (
    build_activity_table,
    build_hyperparameter_table,
    build_significance_table,
    build_timing_table,
)
from cofipoints.report.tables.main_results import build_results_table
from cofipoints.report.tables.published_results import build_paper_table, build_published_table


def build_all_tables(results: Results) -> list[ReportTable]:
    """Return the results table, followed by every other nonempty table."""
    run, labels = results.run, build_row_labels(results.run)
    if not run.rows:
        return []
    tables = [build_results_table(results), build_published_table(run), build_paper_table(run)]
    if not run.study:
        tables += [build_significance_table(results), build_activity_table(results)]
    search_results = {labels[name]: row.choice for name, row in run.rows.items() if row.choice}
    tables += [
        build_timing_table(run),
        build_hyperparameter_table(f"{run.label}: selected hyperparameters", search_results),
    ]
    return [table for table in tables if table.rows]


def build_main_tables(results: Results) -> list[ReportTable]:
    """Return the results table, and the published results or else the significance tests."""
    names = ("results", "published", "paper", "significance")
    return [table for table in build_all_tables(results) if table.name in names][:2]
