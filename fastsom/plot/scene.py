"""What one panel of the interactive page shows, as plain arrays."""

from collections.abc import Iterable
from itertools import compress
from numbers import Integral
from typing import NamedTuple

import numpy as np
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike

from fastsom.data.checks import check_positions
from fastsom.data.labels import Classes
from fastsom.metrics.maps import nearest_node, top_features
from fastsom.metrics.pipelines import unwrap
from fastsom.plot import geometry, inputs, palette
from fastsom.plot.inputs import Feature, Map
from fastsom.search.lookups import count_hits

MAX_POINTS = 20_000
_DEFAULT_FEATURES = 64
_N_TOP = 5
_N_BINS = 80


class Layer(NamedTuple):
    """One colouring of the cells."""

    name: str
    values: np.ndarray
    colors: Colormap


class Cells(NamedTuple):
    """The nodes of a map or the bins of an embedding. `facts` are the lines of their tooltip."""

    centres: np.ndarray
    lattice: str | None
    width: float
    layers: list[Layer]
    facts: dict[str, list]


class Items(NamedTuple):
    """The rows that are drawn one by one, out of `n_rows`. Without names, they are numbered."""

    points: np.ndarray
    names: list[str]
    are_named: bool
    shading: Classes | np.ndarray | None
    n_rows: int


class Scene(NamedTuple):
    """Items over cells, within the lowest and the highest (x, y) of `bounds`."""

    bounds: np.ndarray
    items: Items
    cells: Cells | None = None
    links: np.ndarray = np.empty((0, 2, 2))
    seams: np.ndarray = np.empty((0, 2, 2))
    is_y_down: bool = False


def map_scene(
    som: Map,
    X: ArrayLike,
    labels: ArrayLike | None = None,
    names: ArrayLike | None = None,
    features: Iterable[Feature] | None = None,
    feature_names: ArrayLike | None = None,
    max_points: int = MAX_POINTS,
) -> Scene:
    """Describe rows on a map. The parameters are those of `interactive`."""
    vectors, titles = inputs.named_nodes(som, feature_names)
    if features is None:
        features = inputs.varied_features(som, vectors, _DEFAULT_FEATURES)
    columns = inputs.find_features(features, titles)
    top = _name_top_features(top_features(som, _N_TOP), vectors, titles)
    som, X = unwrap(som, X)
    grid, (distances, winners) = som.grid_, nearest_node(som, X)
    ranks = _ranks(winners, distances)
    items = _items(inputs.positions_of(som, X), labels, names, ranks, max_points)
    counts, facts = _tally(winners, ranks, len(grid), names)
    facts = {"node": list(range(len(grid)))} | facts | {"top features": top}
    layers = [Layer("U-matrix", som.u_matrix(), palette.RELIEF), counts]
    layers += [Layer(titles[at], vectors[:, at], palette.VALUES) for at in columns]
    polygons, nodes = geometry.cells(grid)  # a cell that a seam cuts comes twice
    layers = [layer._replace(values=layer.values[nodes]) for layer in layers]
    facts = {title: [lines[node] for node in nodes] for title, lines in facts.items()}
    cells = Cells(polygons.mean(axis=1), grid.lattice, geometry.cell_width(grid), layers, facts)
    scene = Scene(geometry.bounds(grid), items, cells)
    if grid.lattice:
        return scene._replace(seams=geometry.seams(grid), is_y_down=True)
    return scene._replace(links=grid.positions[geometry.links(grid)])


def embedding_scene(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    names: ArrayLike | None = None,
    max_points: int = MAX_POINTS,
) -> Scene:
    """Describe any 2-D points. If there are too many, square bins take the place of nodes."""
    xy = check_positions(points, "points")
    is_placed = ~np.isnan(xy).any(axis=1)
    if not is_placed.any():
        raise ValueError("Every one of the points holds NaN, so there is nothing to show.")
    low, high = xy[is_placed].min(axis=0), xy[is_placed].max(axis=0)
    width = 1.1 * ((high - low).max() or 1) / _N_BINS
    bounds = (low + high) / 2 + width * _N_BINS / 2 * np.array([[-1], [1]])
    spots = (xy[is_placed] - bounds[0]) / width
    used, inverse = np.unique(spots.astype(int) @ [1, _N_BINS], return_inverse=True)
    bins = np.full(len(xy), -1)
    bins[is_placed] = inverse
    ranks = _ranks(bins, np.arange(len(xy)))
    items = _items(xy, labels, names, ranks, max_points)
    if len(spots) <= max_points:
        return Scene(bounds, items)
    counts, facts = _tally(bins, ranks, len(used), names)
    centres = bounds[0] + width * (np.column_stack(np.divmod(used, _N_BINS)[::-1]) + 0.5)
    return Scene(bounds, items, Cells(centres, "rect", width, [counts], facts))


def _ranks(owners: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return each row's place among those of its cell, nearest first; infinity without a cell."""
    order, ranks = np.lexsort((distances, owners)), np.empty(len(owners))
    ranks[order] = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return np.where(owners < 0, np.inf, ranks)


def _items(
    points: np.ndarray,
    labels: ArrayLike | None,
    names: ArrayLike | None,
    ranks: np.ndarray,
    max_points: int,
) -> Items:
    """Keep each cell's first row, then each one's second, and so on up to `max_points`."""
    if not isinstance(max_points, Integral) or max_points < 0:
        raise ValueError(f"max_points must be an integer of 0 or more, got {max_points!r}.")
    kept = np.sort(np.argsort(ranks, kind="stable")[: min(max_points, np.isfinite(ranks).sum())])
    shading = None if labels is None else palette.check_shading(labels, len(points))
    if isinstance(shading, Classes):
        shading = shading._replace(codes=shading.codes[kept])
    elif shading is not None:
        shading = shading[kept]
    if names is None:
        return Items(points[kept], [f"row {row}" for row in kept], False, shading, len(points))
    texts = list(map(str, inputs.check_names(names, len(points))[kept]))
    return Items(points[kept], texts, True, shading, len(points))


def _tally(
    owners: np.ndarray, ranks: np.ndarray, n_cells: int, names: ArrayLike | None
) -> tuple[Layer, dict[str, list]]:
    """Count all rows of each cell, and name its first few."""
    counts = count_hits(owners, None, n_cells)
    facts = {"rows": [f"{count:,}" for count in counts]}
    if names is not None:
        texts, top = inputs.check_names(names, len(owners)), np.flatnonzero(ranks < _N_TOP)
        lists: list[list[str]] = [[] for _ in range(n_cells)]
        for row in top[np.argsort(ranks[top])]:
            lists[owners[row]].append(str(texts[row]))
        facts["top items"] = [", ".join(found) for found in lists]
    return Layer("hits", np.where(counts > 0, counts, np.nan), palette.COUNTS), facts


def _name_top_features(top: np.ndarray, vectors: np.ndarray, titles: list[str]) -> list[str]:
    """Name each node's `top` features, as far as it is above the nodes' mean in them."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    are_above = np.take_along_axis(vectors, top, axis=1) > mean[top]
    rows = zip(np.array(titles, object)[top].tolist(), are_above.tolist(), strict=True)
    return [", ".join(compress(*row)) for row in rows]
