"""Pictures of one number or class for each node."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fastsom.data.labels import classify
from fastsom.metrics.pipelines import map_of, unwrap
from fastsom.plot import canvas, geometry, inputs, palette
from fastsom.plot.inputs import Feature, Map
from fastsom.plot.palette import BLANK, FAINT, INK
from fastsom.plot.text import plain

_HATCHES = (None, "/////", ".....", "xxxxx")
_DEFAULT_PLANES = 16
_EMPTY = "empty node"


def values(
    som: Map, values: ArrayLike, *, label: str | None = "", ax: Axes | None = None, **style: Any
) -> Axes:
    """Colour each node by a number.

    Parameters
    ----------
    som : fitted map or Pipeline
    values : array-like, shape (n_nodes,)
        NaN leaves a node pale grey. A pandas series that is indexed by node, such as
        ``y.groupby(som.labels_).mean()``, is matched by its index.
    label : str or None, default=""
        The colour bar's label. None leaves the colour bar out.
    ax : Axes, optional
        By default a new figure.
    **style
        Properties of the `PolyCollection`, such as `cmap`, `norm` and `clim`.

    Returns
    -------
    Axes
    """
    grid = inputs.grid_of(som)
    numbers = inputs.node_values(values, len(grid))
    ax = canvas.map_axes(grid, ax)
    cells = canvas.add_cells(ax, grid, numbers, **{"cmap": palette.VALUES} | style)
    cells.set_cmap(cells.get_cmap().with_extremes(bad=BLANK))
    if label is not None:
        canvas.add_colorbar(ax, cells, label, canvas.map_aspect(grid))
    return ax


def u_matrix(som: Map, X: ArrayLike | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Shade each node by its distance to its neighbours: groups are pale, and gaps dark.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features), optional
        A dot marks each node that wins none of these rows.
    ax : Axes, optional
    **style
        As for `values`.

    Returns
    -------
    Axes
    """
    som, X = unwrap(som, X)
    grid = som.grid_
    empty = np.empty((0, 2)) if X is None else grid.positions[som.hits(X) == 0]
    defaults: dict[str, Any] = {"cmap": palette.RELIEF, "label": "distance to neighbouring nodes"}
    ax = values(som, som.u_matrix(), ax=ax, **defaults | style)
    if len(empty):
        dot = geometry.cell_width(grid) * geometry.on_circle(np.arange(8) / 8)
        canvas.add_shapes(ax, grid, empty[:, None] + 0.15 * dot, facecolors="white")
        canvas.add_shapes(ax, grid, empty[:, None] + 0.09 * dot, facecolors=INK)
        canvas.add_legend(ax, {_EMPTY: Line2D([], [], ls="", marker="o", ms=2.5, color=INK)})
    return ax


def hits(som: Map, X: ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Colour each node by the number of rows that it wins. Empty nodes stay pale grey.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    ax : Axes, optional
    **style
        As for `values`. ``norm="log"`` suits very uneven counts.

    Returns
    -------
    Axes
    """
    som, X = unwrap(som, X)
    counts = som.hits(X)
    defaults: dict[str, Any] = {"cmap": palette.COUNTS, "label": "rows won"}
    if "norm" not in style:
        defaults["clim"] = (1, max(counts.max(), 2))
    ax = values(som, np.where(counts > 0, counts, np.nan), ax=ax, **defaults | style)
    if (bar := ax.collections[-1].colorbar) and "norm" not in style:
        bar.set_ticks(MaxNLocator(6, integer=True))
    if not counts.all():
        canvas.add_legend(ax, {_EMPTY: Patch(facecolor=BLANK, edgecolor=FAINT, linewidth=0.5)})
    return ax


def components(
    som: Map,
    features: Feature | Iterable[Feature] | None = None,
    *,
    feature_names: ArrayLike | None = None,
    axes: Any = None,
    **style: Any,
) -> np.ndarray:
    """Draw component planes: one panel for each feature, with the nodes' values of it.

    Parameters
    ----------
    som : fitted map or Pipeline
    features : int, str or a list of them, optional
        By default all, or of more than 16 the 16 that vary most over the map.
    feature_names : array-like of str, shape (n_features,), optional
        By default the column names that the map was fitted with.
    axes : Axes or array of Axes, optional
        One for each feature.
    **style
        As for `values`.

    Returns
    -------
    ndarray of Axes
    """
    grid, (nodes, names) = inputs.grid_of(som), inputs.named_nodes(som, feature_names)
    if features is None:
        features = inputs.varied_features(som, nodes, _DEFAULT_PLANES)
    columns = inputs.find_features(features, names)
    axes = canvas.panels(axes, len(columns), canvas.map_size(grid, 1.8))
    for ax, column in zip(axes, columns, strict=True):
        values(som, nodes[:, column], ax=ax, **style)
        ax.set_title(names[column], size="medium", **plain([names[column]]))
    return axes


def classes(
    som: Map, X: ArrayLike, labels: ArrayLike, *, shares: bool = False, ax: Axes | None = None
) -> Axes:
    """Colour each node by the commonest label of the rows that it wins, the first on a tie.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    labels : array-like, shape (n_samples,)
        At most 40 classes. After ten, colours return with a hatching. Rows without a label
        colour only the nodes that win no others.
    shares : bool, default=False
        Whether to draw a pie of all classes in each node.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    som, X = unwrap(som, X)
    grid, winners = som.grid_, np.asarray(som.kneighbors(X, 1)[1]).ravel()
    found = palette.check_classes(labels, len(winners))
    counts = np.zeros((len(grid) + 1, len(found.names)))  # the last row takes the winner -1
    np.add.at(counts, (winners, found.codes), 1)
    counts, looks = counts[:-1], palette.looks(found)
    votes = counts.copy()
    if found.has_missing:
        votes[:, -1] = 0.5  # less than any labelled row
    majority = np.where(counts.any(axis=1) & (not shares), votes.argmax(axis=1), -1)

    ax = canvas.map_axes(grid, ax)
    canvas.add_cells(ax, grid, to_rgba_array([color for color, _ in looks] + [BLANK])[majority])
    entries: dict[str, Any] = {}
    for code, (color, variant) in enumerate(looks):
        look: dict[str, Any] = {"facecolor": color, "hatch": _HATCHES[variant]}
        look |= {"edgecolor": "w", "linewidth": 0}  # the hatching takes the edge's colour
        entries[found.names[code]] = Patch(**look)
        if shares:
            nodes, wedges = _wedges(counts, code)
            shapes = grid.positions[nodes, None] + geometry.cell_width(grid) * wedges
            canvas.add_shapes(ax, grid, shapes, **look)
        elif variant:
            shapes = grid.positions[majority == code, None] + geometry.outline(grid)
            canvas.add_shapes(ax, grid, shapes, **look)
    canvas.add_legend(ax, entries)
    return ax


def _wedges(counts: np.ndarray, code: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that hold one class, and its wedge of each one's pie in cell widths."""
    nodes, totals = np.flatnonzero(counts[:, code]), counts.sum(axis=1, keepdims=True)
    n_steps = int(np.clip(600 / np.sqrt(len(counts)), 8, 48))  # small pies need few corners
    before = counts[nodes, :code].sum(axis=1, keepdims=True)
    turns = (before + counts[nodes, code, None] * np.linspace(0, 1, n_steps + 1)) / totals[nodes]
    return nodes, np.pad(0.46 * geometry.on_circle(turns), ((0, 0), (1, 0), (0, 0)))


def borders(
    som: Map, node_labels: ArrayLike | None = None, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw the borders between groups of nodes. On a graph, strike the links between groups.

    Parameters
    ----------
    som : fitted map or Pipeline
    node_labels : array-like, shape (n_nodes,), optional
        The group of each node. By default the `node_labels_` of a clustering or a classifier.
    ax : Axes, optional
        By default a new figure with the U-matrix.
    **style
        Properties of the `LineCollection`, such as `color` and `linewidth`.

    Returns
    -------
    Axes
    """
    som = map_of(som)
    grid = som.grid_
    if node_labels is None and (node_labels := getattr(som, "node_labels_", None)) is None:
        raise ValueError(
            f"A {type(som).__name__} has no groups of its own. Pass node_labels, with the group of "
            "each node, or fit a SOMClustering."
        )
    groups = classify(node_labels, len(grid), "node_labels", "nodes").codes
    ax = backdrop(som, ax)
    segments: Any = geometry.border_segments(grid, groups)
    lines = LineCollection(segments, colors=INK, linewidths=1.4, capstyle="round", zorder=3)
    lines.set(**style)
    ax.add_collection(lines, autolim=False)
    return ax


def backdrop(som: Map, ax: Axes | None) -> Axes:
    """Return the axes for something that lies over a map: `ax`, or a new U-matrix."""
    return u_matrix(som) if ax is None else canvas.map_axes(inputs.grid_of(som), ax)
