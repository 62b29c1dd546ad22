"""What figures share: panels, a method's style, the legend and the files. No pyplot, so no window or global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

Style = dict[str, Any]


def style(number: int) -> Style:
    """Ten colours, with markers and dashes that also tell methods apart in grey."""
    return {
        "color": f"C{number % 10}",
        "marker": "osD^vPX<>p*"[number % 11],
        "linestyle": ("-", "--", ":", "-.")[number // 10 % 4],
        "markersize": 4,
        "linewidth": 1.3,
    }


def text(label: str, width: int = 0) -> str:
    """Users' text, in which `$` starts no formula."""
    return (textwrap.fill(label, width) if width else label).replace("$", r"\$")


def panels(titles: Sequence[str], x: str, y: str, *, across: int = 3, side: float = 2.7, **shared: Any) -> Any:
    """A figure and an axes for each title. Labels stand at its outer edges."""
    columns, rows = min(across, len(titles)), math.ceil(len(titles) / across)
    size = (
        (5.2, 3.2) if len(titles) == 1 else (max(5.2, side * columns + 0.5), max(2.0, 0.85 * side + 0.2) * rows + 0.4)
    )
    figure = Figure(figsize=size, layout=ConstrainedLayoutEngine(wspace=0.05))
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for number, (axes, title) in enumerate(zip(grid, titles, strict=False)):
        axes.set_title(text(title, int(11 * size[0] / columns)), fontsize=10 if side > 2 else 9)
        axes.set_xlabel(x if number + columns >= len(titles) else "")
        axes.set_ylabel("" if number % columns else y)
        axes.spines[["top", "right"]].set_visible(False)
    for unused in grid[len(titles) :]:
        unused.remove()
    return figure, grid[: len(titles)]


def whole_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def legend(figure: Figure, styles: Mapping[str, Style], **changes: Any) -> None:
    """Below the panels, which keep their size however many methods it lists."""
    labels = [text(label, 60) for label in styles]
    width = 0.7 + 0.072 * max(len(line) for label in labels for line in label.splitlines() or [""])
    rows = math.ceil(len(labels) / max(1, int(figure.get_figwidth() / width)))
    handles = [Line2D([], [], **one | changes) for one in styles.values()]
    columns = math.ceil(len(labels) / rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    figure.set_figheight(figure.get_figheight() + 0.2 * rows * max(1 + label.count("\n") for label in labels))


def png(figure: Figure, dpi: int = 130) -> bytes:
    with _saving() as buffer:
        figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def png_and_pdf(figure: Figure) -> tuple[bytes, bytes]:
    """The PDF has TrueType fonts, as publishers ask, and no date, so the same runs give the same file."""
    picture = png(figure, 170)
    figure.set_layout_engine("none")
    with _saving() as buffer, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    return picture, buffer.getvalue()


@contextmanager
def _saving() -> Iterator[io.BytesIO]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield io.BytesIO()
