"""Pictures of training: the nodes among the data, epoch by epoch, and the history."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastsom.grid import Grid
from fastsom.metrics.pipelines import map_of, unwrap
from fastsom.plot import canvas, geometry
from fastsom.plot.inputs import Feature, Map
from fastsom.plot.palette import ACCENT, INK
from fastsom.plot.plane import Plane
from fastsom.plot.text import plain
from fastsom.training.monitor import Describe
from fastsom.training.run import Run

_DATA_COLOR = "#f2a93b"


def mesh(
    som: Map,
    X: ArrayLike | None = None,
    *,
    features: Iterable[Feature] | None = None,
    feature_names: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the nodes and their links in the space of the data.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features), optional
        At most 5,000 rows are drawn. For cosine and correlation they are scaled like the nodes.
    features : pair of int or str, optional
        The two axes. With more than two features, the default is the leading principal plane.
    feature_names : array-like of str, shape (n_features,), optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    som, X = unwrap(som, X)
    grid, plane = som.grid_, Plane(som, X, features, feature_names)
    ax = canvas.one_panel(ax)
    _add_mesh(ax, plane, grid, plane.project(som.codebook_), 1)
    if features is None and all(plane.titles):
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def snapshots(
    som: Map,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    epochs: Iterable[int] | None = None,
    features: Iterable[Feature] | None = None,
    feature_names: ArrayLike | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Fit a copy of a map, and draw its `mesh` at several epochs of that run, on one scale.

    Parameters
    ----------
    som : map or Pipeline
        Only its parameters are used, and it stays as it is.
    X, y
        As for `fit`.
    epochs : list of int, optional
        0 is the start, and an epoch that the run does not reach shows its end. By default up to
        five, from the start to the end.
    features, feature_names
        As for `mesh`.
    axes : array of Axes, optional
        One for each epoch.

    Returns
    -------
    ndarray of Axes
    """
    chosen = None if epochs is None else list(epochs)
    if chosen == [] or not all(isinstance(at, Integral) and at >= 0 for at in chosen or ()):
        raise ValueError(f"epochs must be one or more integers of 0 or more, got {chosen}.")
    if isinstance(som, Pipeline):
        som, X = som[-1], clone(som[:-1]).fit_transform(X, y) if len(som) > 1 else X
    planes: list[Plane] = []
    frames: list[tuple[Grid, np.ndarray]] = []

    def film(describe: Describe, run: Run) -> None:
        if run.n_epochs or not frames:  # a growing map begins each round where the last one ended
            now = clone(som)._adopt(describe(run))
            planes[:] = planes or [Plane(now, X, features, feature_names)]
            frames.append((now.grid_, planes[0].project(now.codebook_)))

    clone(som)._learn(X, y, None, film)
    last = len(frames) - 1
    chosen = chosen or sorted({round(last * share) for share in (0, 0.04, 0.2, 0.5, 1)})
    axes = canvas.panels(axes, len(chosen), (2.3, 2.5), n_cols=6)
    for ax, epoch in zip(axes, np.minimum(chosen, last), strict=True):
        _add_mesh(ax, planes[0], *frames[int(epoch)], 0.5)
        ax.set_title(f"epoch {epoch}" if epoch else "start", size="medium")
        ax.set_box_aspect(1)
    corners = np.vstack([ax.viewLim.get_points() for ax in axes])
    xlim, ylim = zip(corners.min(axis=0), corners.max(axis=0), strict=True)
    for ax in axes:
        ax.set(xlim=xlim, ylim=ylim)
    for ax in axes[1:]:
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)
    return axes


def _add_mesh(ax: Axes, plane: Plane, grid: Grid, nodes: np.ndarray, scale: float) -> None:
    size = scale * np.clip(150 / np.sqrt(len(plane.points) + 1), 2.5, 5)
    ax.plot(*plane.points.T, "o", color=_DATA_COLOR, markersize=size, mew=0, alpha=0.7, zorder=1)
    width = np.sqrt(scale) * np.clip(12 / np.sqrt(len(grid)), 0.25, 1.2)
    # Links parted by NaN share a path: one each is slow, and one for all can overflow the renderer.
    links = np.pad(nodes[geometry.links(grid)], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    paths = [part.reshape(-1, 2) for part in np.array_split(links, len(links) // 100 + 1)]
    ax.add_collection(LineCollection(paths, colors=INK, linewidths=width), autolim=False)
    ax.plot(*nodes.T, "o", color=INK, markersize=3.5 * width, markeredgewidth=0)
    for axis, title in zip((ax.xaxis, ax.yaxis), plane.titles, strict=True):
        axis.set_label_text(title, size="small", **plain([title]))
    canvas.tidy(ax)


def history(som: Map, *, axes: Any = None) -> np.ndarray:
    """Draw each series of `history_` against the epoch.

    Parameters
    ----------
    som : fitted map or Pipeline
    axes : array of Axes, optional
        One for each series.

    Returns
    -------
    ndarray of Axes
    """
    som = map_of(som)
    axes = canvas.panels(axes, len(som.history_), (2.6, 2.3))
    for ax, (name, series) in zip(axes, som.history_.items(), strict=True):
        ax.plot(np.arange(1, len(series) + 1), series, ".-", color=ACCENT, markersize=4)
        ax.set_title(name.replace("_", " "), size="medium")
        ax.set_xlabel("epoch", size="small")
        ax.set_ylim(0, 1.08 * np.max(series, initial=0) or 1)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        canvas.tidy(ax)
    return axes
