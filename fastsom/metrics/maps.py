"""Measures and summaries that need a map's nodes and grid."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils.validation import check_is_fitted

from fastsom.base import FittedMap
from fastsom.grid import Grid, Neighborhood
from fastsom.grid.neighborhood import Separation
from fastsom.neighbors import Space
from fastsom.parallel import Workers
from fastsom.validation import check_weights, is_label

_LEAST_DISTANCE = 1e-12  # of the farthest node's, so that equal nodes have a logarithm


def distortion(
    som: FittedMap, X: ArrayLike, sigma: float = 1.0, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean over rows of ``sum(h(winner, node) * distance(row, node)**2)``.

    It is low if rows are near both their winners and the winners' neighbours. h is a gaussian,
    whatever the map was trained with, so that maps can be compared. Cosine and correlation count
    the squared Euclidean distance between unit rows.

    Parameters
    ----------
    som : fitted map
    X : array-like or sparse matrix, shape (n_samples, n_features)
        Rows without a winner are left out.
    sigma : float, default=1.0
        The gaussian's width in grid units.
    sample_weight : array-like, shape (n_samples,), optional

    Returns
    -------
    float
    """
    if not isinstance(sigma, Real) or not 0 < sigma < math.inf:
        raise ValueError(f"sigma must be a positive number, got {sigma!r}.")
    rows = _fitted(som)._rows(X)
    weights, winners = check_weights(sample_weight, rows), rows.winners(som.codebook_)
    around, pulls = _gaussian_table(som.grid_, float(sigma))
    measure, totals = rows.measurer(som.codebook_), np.empty(len(rows))

    def task(part: slice) -> None:
        nodes = around[winners[part]]
        nodes[winners[part] < 0] = -1
        squared = np.empty(nodes.shape)
        measure(part.start, nodes, squared)
        totals[part] = np.nansum(squared * pulls[winners[part]], axis=1)

    rows.in_chunks(task, around.shape[1])
    return float(np.average(totals, weights=weights))


def topographic_product(som: FittedMap) -> float:
    """Return how far the nodes' order on the grid departs from their order in the data.

    Where nodes are equally far in one of the two spaces, the other one orders them. The time grows
    with the square of the number of nodes.

    Parameters
    ----------
    som : fitted map

    Returns
    -------
    float
        0 if the orders agree. Below 0, the grid has too few dimensions for the data and folds;
        above 0, it has too many.
    """
    _fitted(som)
    grid, nodes = som.grid_, Space(som.codebook_, som._fitted_metric, Workers(som.n_jobs))
    if len(grid) == 1:
        return 0.0
    if grid.lattice is None and csgraph.connected_components(grid._topology.touching)[0] > 1:
        raise ValueError("The grid has parts without a path between them. Measure each part alone.")
    means = np.empty(len(grid))

    def task(part: slice, squared: np.ndarray) -> None:
        own = np.arange(part.start, part.stop)
        is_other = np.arange(len(grid)) != own[:, None]
        in_data = squared[is_other].reshape(len(own), -1)
        on_grid = _squared_grid_distances(grid, own)[is_other].reshape(len(own), -1)
        floor = _LEAST_DISTANCE**2 * in_data.max(axis=1, keepdims=True) + np.finfo(float).tiny
        logs = (np.log(np.maximum(in_data, floor)) + np.log(on_grid)) / 2
        by_grid, by_data = (
            np.take_along_axis(logs, np.lexsort(keys), axis=1)
            for keys in ((in_data, on_grid), (on_grid, in_data))
        )
        means[part] = ((by_grid - by_data).cumsum(axis=1) / (2 * np.arange(1, len(grid)))).mean(1)

    nodes.in_blocks(som.codebook_, task)
    return float(means.mean())


def purity(som: FittedMap, X: ArrayLike, labels: ArrayLike) -> float:
    """Return the share of rows that have the commonest label of their node.

    Parameters
    ----------
    som : fitted map
    X : array-like or sparse matrix, shape (n_samples, n_features)
        Rows without a winner are left out.
    labels : array-like, shape (n_samples,)

    Returns
    -------
    float
        Up to 1. It rises with the number of nodes, so compare maps of one size.
    """
    rows, classes = _fitted(som)._rows(X), np.asarray(labels, object)
    if classes.shape != (len(rows),):
        raise ValueError(
            f"labels must have one entry for each of the {len(rows)} rows, got {classes.shape}."
        )
    check_weights(None, rows)  # refuses X if no row has a winner
    counted = rows.placeable[[is_label(label) for label in classes[rows.placeable]]]
    if len(counted) == 0:
        raise ValueError("No row that has a winner has a label. Label some rows.")
    numbers: dict[object, int] = {}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in classes[counted]])
    winners = rows.winners(som.codebook_)[counted]
    counts = contingency_matrix(classes, winners, sparse=True)
    return float(counts.max(axis=0).sum() / len(winners))


def rows_per_node(som: FittedMap, X: ArrayLike) -> list[np.ndarray]:
    """Return the rows that each node wins, nearest first.

    Parameters
    ----------
    som : fitted map
    X : array-like or sparse matrix, shape (n_samples, n_features)

    Returns
    -------
    list of ndarray of int, of length n_nodes
        Positions in `X`.
    """
    distances, winners = (column.ravel() for column in _fitted(som).kneighbors(X, 1))
    order = np.lexsort((distances, winners))
    return np.split(order, np.searchsorted(winners[order], np.arange(len(som.grid_))))[1:]


def top_features(som: FittedMap, n_features: int = 5, *, standardize: bool = True) -> np.ndarray:
    """Return the features in which each node is highest above the mean of all nodes.

    Parameters
    ----------
    som : fitted map
    n_features : int, default=5
        How many for each node, at most.
    standardize : bool, default=True
        Whether to count in each feature's standard deviations over the nodes. Without it, features
        that are rare or vary little come later, which suits counts of words.

    Returns
    -------
    ndarray of int, shape (n_nodes, n_features)
        Columns of the data, highest first: an index into any array of feature names.
    """
    _fitted(som)
    if not isinstance(n_features, Integral) or n_features < 1:
        raise ValueError(f"n_features must be an integer of 1 or more, got {n_features!r}.")
    codebook, count = som.codebook_, min(int(n_features), som.codebook_.shape[1])
    mean = codebook.mean(axis=0, dtype=np.float64)
    variance = sum((node - mean) ** 2 for node in codebook) / len(codebook)  # without a copy
    spread = np.sqrt(np.where(np.ptp(codebook, axis=0) > 0, variance, np.inf)) if standardize else 1
    out = np.empty((len(codebook), count), np.intp)
    for node, top in zip(codebook, out, strict=True):
        shortfall = (mean - node) / spread
        best = np.flatnonzero(shortfall <= np.partition(shortfall, count - 1)[count - 1])
        top[:] = best[np.argsort(shortfall[best], kind="stable")[:count]]
    return out


def _fitted(som: FittedMap) -> FittedMap:
    if not isinstance(som, FittedMap):
        raise TypeError(
            f"Expected a fastsom map, got {type(som).__name__}. For a Pipeline, pass "
            "pipeline[-1] and pipeline[:-1].transform(X)."
        )
    check_is_fitted(som)
    return som


def _squared_steps(grid: Grid, origins: np.ndarray, nodes: np.ndarray) -> list[np.ndarray]:
    """Return the squared displacements along x and y on a lattice, the short way round."""
    squares = []
    for positions, period in zip(grid.positions.T, grid._topology.periods, strict=True):
        steps = np.abs(positions[nodes] - positions[origins, None])
        steps = np.minimum(steps, period - steps) if period else steps
        squares.append(np.rint(4 * steps**2) / 4)  # whole quarters, so that ties are exact
    return squares


def _squared_grid_distances(grid: Grid, origins: np.ndarray) -> np.ndarray:
    if grid.lattice is None:
        return csgraph.dijkstra(grid._topology.touching, indices=origins, unweighted=True) ** 2
    return np.add(*_squared_steps(grid, origins, np.arange(len(grid))))


def _gaussian_table(grid: Grid, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each node and those within the gaussian's reach or -1, and their weights."""
    gaussian, own = Neighborhood("gaussian"), np.arange(len(grid), dtype=np.int32)
    reach = gaussian.reach(sigma)  # along each axis, of which a lattice has two
    last_ring = 2 * min(reach, grid._topology.side) if grid.lattice else min(reach, len(grid))
    others, _, rings = grid._topology.link(int(last_ring))
    nodes, rings = np.column_stack([own, others]), np.append(0, rings)
    squares = _squared_steps(grid, own, nodes) if grid.lattice else [rings**2.0, 0.0 * rings]
    pulls = gaussian.weights(sigma, Separation(squares[0], squares[1], rings)) * (nodes >= 0)
    is_used = pulls.any(axis=0)
    return np.where(pulls > 0, nodes, -1).compress(is_used, axis=1), pulls[:, is_used]
