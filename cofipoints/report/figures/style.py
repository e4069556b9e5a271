"""The matplotlib style, layout, legend and export that all plots share."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypedDict

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cofipoints.report.figures.fonts import DEFAULT_FONT, apply_fallback_fonts, wrap_label

_CREATOR = "cofipoints"
COLUMN_WIDTH = 3.15  # inches; fits one column of a two-column article
_DPI = 220
_CHARACTERS_PER_INCH = 15
_MAX_LEGEND_COLUMNS = 4

_RC_PARAMS = {
    "font.family": DEFAULT_FONT,
    "font.size": 7,
    "axes.titlesize": 8,
    "pdf.fonttype": 42,  # TrueType; publishers reject Type 3
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "legend.columnspacing": 1,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
}
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#222222", "#CC79A7", "#B87F00", "#3C9BD0"]
_MARKERS = "os^DvPX<>p*"
_DASHES = ["-", "--", "-.", ":"]


class LineStyle(TypedDict):
    """The matplotlib line properties of one method."""

    color: str
    marker: str
    markerfacecolor: str
    linestyle: str


def get_line_style(index: int) -> LineStyle:
    """Return a line style whose marker and dash pattern distinguish it in grayscale too."""
    color = _COLORS[index % len(_COLORS)]
    return LineStyle(
        color=color,
        marker=_MARKERS[index % len(_MARKERS)],
        markerfacecolor="white" if index % 2 else color,
        linestyle=_DASHES[index % len(_DASHES)],
    )


@dataclass(frozen=True)
class RenderedFigure:
    """A figure rendered as PNG and PDF."""

    caption: str
    png: bytes
    pdf: bytes
    is_wide: bool  # wider than one column

    def get_files(self, stem: str) -> dict[str, str | bytes]:
        """Return the PNG and PDF contents by file name."""
        return {f"{stem}.png": self.png, f"{stem}.pdf": self.pdf}


def apply_report_style[**P](plot: Callable[P, RenderedFigure]) -> Callable[P, RenderedFigure]:
    """Decorate `plot` so that it uses `_RC_PARAMS` and ignores the user's matplotlibrc."""

    @wraps(plot)
    def plot_with_style(*args: P.args, **kwargs: P.kwargs) -> RenderedFigure:
        with matplotlib.style.context(_RC_PARAMS, after_reset=True):
            return plot(*args, **kwargs)

    return plot_with_style


def create_subplots(
    titles: list[str], column_count: int = 1, width: float = COLUMN_WIDTH, height: float = 2.1
) -> tuple[Figure, list[Axes]]:
    """Create a subplot for each title. `width` is per figure and `height` per row, in inches."""
    row_count = math.ceil(len(titles) / column_count)
    figure = Figure(figsize=(width, height * row_count), layout="constrained")
    title_width = int(0.65 * _CHARACTERS_PER_INCH * width / column_count)
    return figure, [
        figure.add_subplot(row_count, column_count, index, title=wrap_label(title, title_width))
        for index, title in enumerate(titles, 1)
    ]


def set_x_scale(axes: Axes) -> None:
    """Use a logarithmic x axis, with labels such as 0.1 and 2k, if the data span a decade."""
    low, high = axes.dataLim.intervalx
    if not 0 < 10 * low <= high:
        return
    format_si = EngFormatter(sep="")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 100 else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: format_si(x) if x > 1 else f"{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def render_figure(figure: Figure, caption: str) -> RenderedFigure:
    """Add the legend and render the figure. The files have no timestamp, to be reproducible."""
    apply_fallback_fonts(figure)
    _add_legend(figure)
    pdf, tiff, png = io.BytesIO(), io.BytesIO(), io.BytesIO()
    figure.savefig(tiff, format="tiff", dpi=_DPI)
    figure.set_layout_engine("none")  # reuse the layout that savefig computed
    figure.savefig(pdf, format="pdf", metadata={"Creator": _CREATOR, "CreationDate": None})
    png_metadata = PngInfo()
    png_metadata.add_text("Software", _CREATOR)
    quantized = Image.open(tiff).convert("RGB").quantize(48, Image.Quantize.MAXCOVERAGE)
    quantized.save(png, "png", pnginfo=png_metadata, dpi=(_DPI, _DPI))
    return RenderedFigure(
        caption, png.getvalue(), pdf.getvalue(), figure.get_figwidth() > COLUMN_WIDTH
    )


def _add_legend(figure: Figure) -> None:
    """Add the legend below the subplots, and increase the figure height accordingly."""
    entries = {
        artist.get_gid(): artist
        for axes in figure.axes
        for artist in axes.lines
        if artist.get_gid()
    }
    label_width = int(_CHARACTERS_PER_INCH * figure.get_figwidth()) - 10
    labels = [wrap_label(str(label), label_width) for label in entries]
    for column_count in range(min(len(labels), _MAX_LEGEND_COLUMNS), 0, -1):
        figure.legends.clear()
        legend = figure.legend(
            entries.values(), labels, loc="outside lower center", ncols=column_count
        )
        apply_fallback_fonts(legend)
        if legend.get_window_extent().width <= figure.bbox.width:
            break
    row_count = math.ceil(sum(label.count("\n") + 1 for label in labels) / column_count)
    figure.set_figheight(figure.get_figheight() + 0.15 * row_count + 0.1)
