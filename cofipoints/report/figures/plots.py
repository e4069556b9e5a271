"""Learning curves, accuracy versus time, and the comparison with the paper's results.

The legend uses each line's `gid`, since matplotlib hides a `label` that starts with `_`.
"""

import math

from cofipoints.experiment.results.storage import RunRecord
from cofipoints.report.comparison import (
    compute_mean,
    compute_std,
    compute_total_seconds,
    get_main_metric,
    get_metric_sign,
)
from cofipoints.report.figures.fonts import wrap_label
from cofipoints.report.figures.style import (
    RenderedFigure,
    apply_report_style,
    create_subplots,
    get_line_style,
    render_figure,
    set_x_scale,
)
from cofipoints.report.formatting import build_row_labels, format_metric_name
from cofipoints.report.tables.published_results import PAPER_METRIC, load_paper_results

_MARKERS_PER_CURVE = 8


def plot_run(run: RunRecord) -> dict[str, RenderedFigure]:
    """Return the plots "time" and "curves", each only if `run` has data for it."""
    figures, metric = {}, get_main_metric(run)
    points = {
        name: (seconds, value)
        for name, row in run.rows.items()
        if (seconds := compute_total_seconds(row)) > 0
        and not math.isnan(value := compute_mean(row.figures[metric]))
    }
    if points:
        figures["time"] = _plot_accuracy_versus_time(run, points)
    if any(row.choice and len(row.choice.curve) > 1 for row in run.rows.values()):
        figures["curves"] = _plot_learning_curves(run)
    return figures


@apply_report_style
def _plot_accuracy_versus_time(
    run: RunRecord, points: dict[str, tuple[float, float]]
) -> RenderedFigure:
    """Plot `points`, which maps a row name to (seconds, value of the main metric)."""
    figure, (axes,) = create_subplots([run.label])
    metric, labels = get_main_metric(run), build_row_labels(run)
    frontier: list[tuple[float, float]] = []
    for seconds, value in sorted(points.values()):
        if not frontier or get_metric_sign(metric) * (value - frontier[-1][1]) > 0:
            frontier.append((seconds, value))
    axes.step(*zip(*frontier, strict=True), where="post", color="0.7", linewidth=0.8)
    for index, name in enumerate(run.rows):
        if name in points:
            (line,) = axes.plot(
                *points[name], gid=labels[name], markersize=5.5, **get_line_style(index)
            )
            line.set_linestyle("")
    axes.set(xlabel="Training and ranking time (s)", ylabel=f"Test {format_metric_name(metric)}")
    set_x_scale(axes)
    return render_figure(figure, "Accuracy versus time. The line is the Pareto frontier.")


@apply_report_style
def _plot_learning_curves(run: RunRecord) -> RenderedFigure:
    figure, (axes,) = create_subplots([run.label])
    labels = build_row_labels(run)
    for index, (name, row) in enumerate(run.rows.items()):
        if row.choice and len(row.choice.curve) > 1:
            steps, values = zip(*row.choice.curve, strict=True)
            stride = math.ceil(len(steps) / _MARKERS_PER_CURVE)
            axes.plot(steps, values, gid=labels[name], markevery=stride, **get_line_style(index))
            axes.set_ylabel(f"Validation {format_metric_name(row.choice.metric)}")
    axes.set_xlabel("Iterations or epochs")
    set_x_scale(axes)
    return render_figure(
        figure, "Learning curves on the validation set, with the selected hyperparameters."
    )


@apply_report_style
def plot_paper_comparison(runs: list[RunRecord]) -> RenderedFigure:
    """Plot each method's result and the paper's, in one subplot for each run."""
    labels = {
        name: build_row_labels(run)[name] for run in runs for name in load_paper_results(run).index
    }
    width, height = 1.7 + 1.3 * len(runs), 0.7 + 0.16 * len(labels)
    figure, subplots = create_subplots([run.label for run in runs], len(runs), width, height)
    for axes, run in zip(subplots, runs, strict=True):
        paper = load_paper_results(run)
        row_values = [run.rows[name].figures[PAPER_METRIC] for name in paper.index]
        series = {
            "cofipoints": (list(map(compute_mean, row_values)), list(map(compute_std, row_values))),
            "the paper": (list(paper["mean"]), list(paper["std"])),
        }
        for index, (source, (means, stds)) in enumerate(series.items()):
            style = get_line_style(index)
            positions = [list(labels).index(name) + 0.36 * index - 0.18 for name in paper.index]
            axes.errorbar(means, positions, xerr=stds, fmt="none", color=style["color"])
            (line,) = axes.plot(means, positions, gid=source, markersize=3.2, **style)
            line.set_linestyle("")
        axes.set_yticks(range(len(labels)), [wrap_label(label, 30) for label in labels.values()])
        axes.tick_params(labelleft=axes is subplots[0])
        axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=format_metric_name(PAPER_METRIC))
    return render_figure(
        figure, "Comparison with the paper. Error bars show one standard deviation."
    )
