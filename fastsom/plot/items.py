"""Pictures of rows at their positions, on a map or in any 2-D embedding."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fastsom.data.checks import check_positions
from fastsom.plot import canvas, geometry, inputs, palette
from fastsom.plot.inputs import Map
from fastsom.plot.lettering import Names
from fastsom.plot.nodes import backdrop
from fastsom.plot.palette import ACCENT, FAINT, INK

_MARKERS = "o^sD"
_MANY_POINTS = 5000


def rows(
    som: Map, X: ArrayLike, labels: ArrayLike | None = None, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw rows as dots at their `transform` positions. Rows without a winner are left out.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    labels : array-like, shape (n_samples,), optional
        Up to 40 classes get a legend. Numbers with fractions, or more than 40, get a colour bar.
    ax : Axes, optional
        By default a new figure with the U-matrix.
    **style
        Arguments of `Axes.scatter`, such as `s` and `alpha`.

    Returns
    -------
    Axes
    """
    points = inputs.positions_of(som, X)
    ax = backdrop(som, ax)
    add_points(ax, points, labels, canvas.map_aspect(inputs.grid_of(som)), **style)
    return ax


def names(
    som: Map, X: ArrayLike, names: ArrayLike, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Write the rows' names beside their positions, as many as fit without overlap.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    names : array-like, shape (n_samples,)
        Earlier names get room first. An empty name takes none.
    ax : Axes, optional
        By default a new figure with the U-matrix and a dot for each row.
    **style
        Properties of `Text`, such as `size` and `color`.

    Returns
    -------
    Axes
    """
    points = inputs.positions_of(som, X)
    lettering = Names(points, inputs.check_names(names, len(points)), **style)
    is_new, ax = ax is None, backdrop(som, ax)
    if is_new:
        add_points(ax, points, None, s=4, linewidths=0)
    ax.add_artist(lettering)
    return ax


def path(som: Map, X: ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Join rows in their order, as a line whose colour tells the time.

    It crosses a seam where that is shorter, and breaks at a row without a winner.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    ax : Axes, optional
        By default a new figure with the U-matrix.
    **style
        Properties of the `LineCollection`, such as `cmap` and `linewidth`.

    Returns
    -------
    Axes
    """
    points, ax = inputs.positions_of(som, X), backdrop(som, ax)
    segments, times = geometry.steps(inputs.grid_of(som), points)
    line = LineCollection(list(segments), linewidths=1.8, capstyle="round", zorder=3)
    line.set(array=times, **{"cmap": "plasma", "clim": (0, max(len(points) - 1, 1))} | style)
    ax.add_collection(line, autolim=False)
    ticks = MaxNLocator(6, integer=True)
    canvas.add_colorbar(ax, line, "row", canvas.map_aspect(inputs.grid_of(som)), ticks=ticks)
    placed = points[~np.isnan(points).any(axis=1)]
    ring: dict[str, Any] = {"color": INK, "markerfacecolor": "white", "zorder": 4, "clip_on": False}
    (first,), (last,) = ax.plot(*placed[:1].T, "o", **ring), ax.plot(*placed[-1:].T, "s", **ring)
    canvas.add_legend(ax, {"first": first, "last": last})
    return ax


def scatter(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    names: ArrayLike | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw any 2-D embedding in the manner of `rows` and `names`, without a map.

    Parameters
    ----------
    points : array-like, shape (n_samples, 2)
        Those with NaN are left out.
    labels, names : array-like, shape (n_samples,), optional
        As for `rows` and `names`.
    ax : Axes, optional
    **style
        Arguments of `Axes.scatter`.

    Returns
    -------
    Axes
    """
    points, ax = check_positions(points, "points"), canvas.one_panel(ax)
    add_points(ax, points, labels, **style)
    if names is not None:
        ax.add_artist(Names(points, inputs.check_names(names, len(points))))
    ax.set(xticks=[], yticks=[], box_aspect=1)
    ax.set_aspect("equal", adjustable="datalim")
    ax.spines[:].set(color=FAINT, linewidth=0.5)
    return ax


def add_points(
    ax: Axes, points: np.ndarray, labels: ArrayLike | None, aspect: float = 1, **style: Any
) -> None:
    """Draw dots that shrink as they get more, with a legend or a colour bar for their labels."""
    is_many, size = len(points) > _MANY_POINTS, np.clip(550 / np.sqrt(len(points)), 0.3, 20)
    look: dict[str, Any] = {"s": size, "edgecolor": INK, "linewidth": 0 if is_many else 0.2}
    look |= {"zorder": 2, "rasterized": is_many} | normalize_kwargs(style, PathCollection)
    if labels is None:
        if not {"c", "color"} & set(look):
            look.setdefault("facecolor", ACCENT)
        ax.scatter(*points.T, **look)
        return
    shading = palette.check_shading(labels, len(points))
    if isinstance(shading, np.ndarray):
        look.setdefault("cmap", palette.VALUES)
        look.setdefault("plotnonfinite", True)
        dots = ax.scatter(points[:, 0], points[:, 1], c=shading, **look)
        dots.set_cmap(dots.get_cmap().with_extremes(bad=FAINT))
        canvas.add_colorbar(ax, dots, str(getattr(labels, "name", None) or ""), aspect)
        return
    entries: dict[str, Any] = {}
    for code, (color, variant) in enumerate(palette.looks(shading)):
        marks: dict[str, Any] = {"color": color, "marker": _MARKERS[variant]}
        is_unlabelled = shading.has_missing and code == len(shading.names) - 1
        depth = {"zorder": look["zorder"] - 0.1 * is_unlabelled}
        ax.scatter(*points[shading.codes == code].T, **marks | look | depth)
        entries[shading.names[code]] = Line2D([], [], linestyle="", markersize=5, **marks)
    canvas.add_legend(ax, entries)
