"""What the Matplotlib pictures share: axes, cells, colour bars and legends."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colorbar import Colorbar
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation

from fastsom.grid import Grid
from fastsom.plot import geometry
from fastsom.plot.palette import FAINT, INK
from fastsom.plot.text import plain

_MANY_CELLS = 2500
_LEGEND_LETTERS = 60  # in one line


def panels(axes: Any, count: int, size: tuple[float, float], n_cols: int = 4) -> np.ndarray:
    """Return the given axes as a vector, or `count` new ones of `size` inches each."""
    if count == 0:
        raise ValueError("There is nothing to draw. Choose at least one panel.")
    if axes is None:
        n_rows = -(-count // n_cols)
        n_cols = -(-count // n_rows)
        figure = plt.figure(figsize=(n_cols * size[0], n_rows * size[1]), layout="compressed")
        axes = [figure.add_subplot(n_rows, n_cols, at + 1) for at in range(count)]
    if np.size(axes) != count:
        raise ValueError(f"axes must hold {count} axes, one for each panel, got {np.size(axes)}.")
    return np.ravel(axes)


def one_panel(ax: Axes | None, size: tuple[float, float] = (5.5, 4.8)) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return panels(ax, 1, size)[0]


def map_size(grid: Grid, longer_side: float) -> tuple[float, float]:
    """Return the inches for a map with its colour bar, title and legend."""
    extent = np.ptp(geometry.bounds(grid), axis=0)
    width, height = longer_side * np.maximum(extent / extent.max(), 0.3)
    return width + 0.9, height + 0.7


def map_axes(grid: Grid, ax: Axes | None) -> Axes:
    """Frame the grid, with a lattice's first row on top and with seams as dashed edges."""
    ax = one_panel(ax, map_size(grid, 5))
    (left, low), (right, high) = geometry.bounds(grid)
    ax.set(xlim=(left, right), ylim=(high, low) if grid.lattice else (low, high), aspect="equal")
    ax.set(xticks=[], yticks=[])
    seams = np.repeat(geometry.periods(grid) > 0, 2)
    for side, is_seam in zip(("left", "right", "top", "bottom"), seams, strict=True):
        is_shown = is_seam or grid.lattice == "rect"
        look = {"linestyle": (0, (4, 3)), "color": INK} if is_seam else {"color": FAINT}
        ax.spines[side].set(visible=is_shown, linewidth=1 if is_seam else 0.5, **look)
    return ax


def add_cells(ax: Axes, grid: Grid, fills: np.ndarray, **style: Any) -> PolyCollection:
    """Fill each node's cell with a number or a colour, as one collection."""
    if grid.lattice is None:
        links: Any = grid.positions[geometry.links(grid)]
        ax.add_collection(LineCollection(links, colors=FAINT, lw=0.8, zorder=0.5), autolim=False)
        edges: dict[str, Any] = {"edgecolors": FAINT, "linewidths": 0.5}
    elif len(grid) <= _MANY_CELLS:  # an edge of the same colour hides the gaps of antialiasing
        edges = {"edgecolors": "face", "linewidths": 0.3}
    else:
        edges = {"edgecolors": "none", "antialiaseds": False, "rasterized": True}
    polygons, nodes = geometry.cells(grid)
    cells = PolyCollection(polygons, **edges)  # type: ignore[arg-type]
    cells.set(**{"array" if fills.ndim == 1 else "facecolor": fills[nodes]} | style)
    ax.add_collection(cells, autolim=False)
    return cells


def add_shapes(ax: Axes, grid: Grid, polygons: np.ndarray, **style: Any) -> None:
    """Fill many polygons alike. One path for all draws much faster than a path for each."""
    path = Path.make_compound_path_from_polys(geometry.across_seams(grid, polygons)[0])
    ax.add_collection(PathCollection([path], **{"linewidth": 0} | style), autolim=False)


def add_colorbar(ax: Axes, artist: Any, label: str, aspect: float = 1, **options: Any) -> Colorbar:
    """Put a colour bar to the right of axes that are `aspect` times as wide as high."""
    across, height = max(1, 1 / aspect), max(1, 0.22 * aspect)
    past_others = ScaledTranslation(0.8 * len(ax.child_axes), 0, ax.figure.dpi_scale_trans)
    box = (1 + 0.03 * across, (1 - height) / 2, 0.035 * across, height)
    slot = ax.inset_axes(box, transform=ax.transAxes + past_others)
    bar = ax.figure.colorbar(artist, cax=slot, **options)
    bar.set_label(label, size="small", **plain([label]))
    slot.tick_params(which="both", labelsize="small", length=2, width=0.5)
    slot.spines["outline"].set(linewidth=0.5, edgecolor=FAINT)
    return bar


def map_aspect(grid: Grid) -> float:
    """Return the picture's width over its height."""
    width, height = np.ptp(geometry.bounds(grid), axis=0)
    return width / height


def add_legend(ax: Axes, entries: dict[str, Artist]) -> None:
    """Add entries to the legend under the axes."""
    labels, handles = list(entries), list(entries.values())
    if old := ax.get_legend():
        labels += [text.get_text() for text in old.get_texts()]
        handles += [handle for handle in old.legend_handles if handle]
    widths = [len(label) + 4 for label in labels]
    n_cols = len(labels) if sum(widths) <= _LEGEND_LETTERS else _LEGEND_LETTERS // max(widths)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.12 if ax.get_xlabel() else 0)}
    spacing = {"handlelength": 1, "handletextpad": 0.35, "columnspacing": 0.9, "frameon": False}
    options: dict[str, Any] = place | spacing | {"ncols": max(n_cols, 1), "fontsize": "small"}
    plt.setp(ax.legend(handles, labels, **options).get_texts(), **plain(labels))


def widen_to_square(ax: Axes) -> None:
    """Give a map the shape of the embeddings beside it."""
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    spans = np.diff(limits)
    x, y = limits.mean(axis=1, keepdims=True) + np.sign(spans) * abs(spans).max() * [-0.5, 0.5]
    ax.set(xlim=x, ylim=y, frame_on=False)


def tidy(ax: Axes) -> None:
    """Lighten the frame of axes that have scales."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
