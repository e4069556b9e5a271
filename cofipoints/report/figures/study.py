"""The plot and the CSV file of a study, which is a sweep over one parameter."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cofipoints.experiment.results.storage import MethodResult, Results, RunRecord
from cofipoints.report.comparison import compute_mean, compute_std, get_main_metric
from cofipoints.report.figures.fonts import wrap_label
from cofipoints.report.figures.style import (
    LineStyle,
    RenderedFigure,
    apply_report_style,
    create_subplots,
    get_line_style,
    render_figure,
)
from cofipoints.report.formatting import (
    STALE_SUFFIX,
    build_variant_labels,
    format_metric_name,
    get_parameter_name,
    get_sweep_point,
    get_variant_name,
)
from cofipoints.utils.escaping import render_safe_csv

_AXIS_WIDTH = 40  # in characters, of a subplot as wide as the figure


def render_study_csv(studies: list[Results]) -> str:
    """Return the metric summaries as CSV, with a column for each swept parameter."""
    parameters = _list_parameters([results.run for results in studies])
    rows = []
    for results in studies:
        for dataset, name, *summary in results.summarize_metrics().to_numpy():
            sweep_point = get_sweep_point(results.run.rows[name])
            values = [str(sweep_point.get(parameter, "")) for parameter in parameters]
            rows.append([dataset, get_variant_name(results.run, name), *values, *summary])
    return render_safe_csv(
        pd.DataFrame(rows, columns=["dataset", "method", *parameters, "metric", "mean", "std"])
    )


@apply_report_style
def plot_study(runs: list[RunRecord]) -> RenderedFigure:
    """Plot a subplot for each run, with a line for each method; horizontal if it is not swept."""
    column_count = min(2, len(runs))
    figure, subplots = create_subplots(
        [run.label for run in runs], column_count, height=2.1 - 0.6 * (column_count - 1)
    )
    labels = dict.fromkeys(label for run in runs for label in _group_rows_by_label(run))
    styles = {label: get_line_style(index) for index, label in enumerate(labels)}
    axis_width = _AXIS_WIDTH // column_count
    for index, (axes, run) in enumerate(zip(subplots, runs, strict=True)):
        _plot_lines(axes, run, styles, axis_width)
        if index % column_count == 0 or get_main_metric(run) != get_main_metric(runs[0]):
            axes.set_ylabel(format_metric_name(get_main_metric(run)))
        if index >= len(runs) - column_count:
            axes.set_xlabel(wrap_label(", ".join(_list_parameters([run])), axis_width))
    return render_figure(figure, "Test results. Error bars and bands show one standard deviation.")


def _list_parameters(runs: list[RunRecord]) -> list[str]:
    keys = [key for run in runs for key in run.config["study"]]
    return list(dict.fromkeys(map(get_parameter_name, keys)))


def _group_rows_by_label(run: RunRecord) -> dict[str, list[MethodResult]]:
    """Return the rows of each plotted line, by legend label."""
    groups: dict[str, list[MethodResult]] = {}
    for name, label in build_variant_labels(run).items():
        row = run.rows[name]
        groups.setdefault(f"{label} {STALE_SUFFIX}" if row.is_stale else label, []).append(row)
    return groups


def _plot_lines(axes: Axes, run: RunRecord, styles: dict[str, LineStyle], axis_width: int) -> None:
    metric, rows_by_label = get_main_metric(run), _group_rows_by_label(run)
    x_values = [_get_x_value(row) for row in run.rows.values() if row.point]
    is_numeric = all(type(value) in (int, float) for value in x_values)
    ticks = list(dict.fromkeys(map(_format_tick, sorted(x_values) if is_numeric else x_values)))
    swept_labels = [label for label, rows in rows_by_label.items() if rows[0].point]
    for label, rows in rows_by_label.items():
        color = styles[label]["color"]
        if label not in swept_labels:
            mean, std = compute_mean(rows[0].figures[metric]), compute_std(rows[0].figures[metric])
            axes.fill_between([-1, len(ticks)], mean - std, mean + std, fc=(color, 0.12))
            axes.plot([-0.3, len(ticks) - 0.7], [mean] * 2, gid=label, **styles[label])
            continue
        points = sorted(
            (ticks.index(_format_tick(_get_x_value(row))), row.figures[metric]) for row in rows
        )
        # The offset keeps the error bars of different lines from overlapping.
        offset = 0.2 * ((swept_labels.index(label) + 0.5) / len(swept_labels) - 0.5)
        positions = [tick_index + offset for tick_index, _ in points]
        means = [compute_mean(values) for _, values in points]
        stds = [compute_std(values) for _, values in points]
        axes.errorbar(positions, means, stds, fmt="none", color=color, elinewidth=0.7, capsize=2)
        (line,) = axes.plot(positions, means, gid=label, **styles[label])
        if not is_numeric:
            line.set_linestyle("")
    axes.set_xticks(range(len(ticks)), [wrap_label(tick, 12) for tick in ticks])
    if ticks and len(ticks) * (max(map(len, ticks)) + 1) > axis_width:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_xlim(-0.4, max(1, len(ticks)) - 0.6)


def _get_x_value(row: MethodResult) -> Any:
    """Return the value of the first study key that applies to a swept row."""
    return next(iter(row.point.values()))


def _format_tick(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
