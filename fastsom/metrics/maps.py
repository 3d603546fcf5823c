"""Measures and summaries that need a map's nodes and grid."""

import math
from functools import partial
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.utils import gen_batches

from fastsom.base import FittedMap
from fastsom.data.checks import NO_USABLE_ROW
from fastsom.data.labels import classify
from fastsom.data.source import mean_over
from fastsom.grid import Grid, Neighborhood
from fastsom.metrics.pipelines import map_of, node_features, unwrap
from fastsom.parallel import Workers
from fastsom.search import lookups
from fastsom.search.neighbors import DenseSpace

_LEAST_DISTANCE = 1e-12  # of the farthest node's, so that equal nodes have a logarithm
_BLOCK_VALUES = 2**16
_MANY_FEATURES = 1000
_FEW_COLUMNS = 40  # up to here, a pass for each is quicker than a sort


def distortion(
    som: FittedMap, X: ArrayLike, sigma: float = 1.0, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean over rows of ``sum(h(winner, node) * distance(row, node)**2)``.

    It is low if rows are near both their winners and the winners' neighbours. h is a gaussian,
    whatever the map was trained with, so that maps can be compared. Cosine and correlation count
    the squared Euclidean distance between unit rows.

    Parameters
    ----------
    som : fitted map or Pipeline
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
    som, X = unwrap(som, X)
    task = partial(
        lookups.distortions, som._codebook(), som.grid_, Neighborhood("gaussian"), float(sigma)
    )
    return mean_over(task, som._source(X, sample_weight))


def topographic_product(som: FittedMap) -> float:
    """Return how far the nodes' order on the grid departs from their order in the data.

    Where nodes are equally far in one of the two spaces, the other one orders them. The time grows
    with the square of the number of nodes.

    Parameters
    ----------
    som : fitted map or Pipeline

    Returns
    -------
    float
        0 if the orders agree. Below 0, the grid has too few dimensions for the data and folds;
        above 0, it has too many.
    """
    som = map_of(som)
    grid, nodes = som.grid_, DenseSpace(som._codebook(), som._fitted_metric, Workers(som.n_jobs))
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
        means[part] = _mean_log_ratios(in_data, np.rint(4 * on_grid).astype(np.int64))

    nodes.in_blocks(nodes.values, task, pair_cost=100)
    return float(means.mean())


def _mean_log_ratios(in_data: np.ndarray, on_grid: np.ndarray) -> np.ndarray:
    """Return each node's term of the topographic product, from squared distances to the others.

    Those on the grid are whole numbers. With the data's ranks they make keys for both orders, which
    sort several times faster than by `np.lexsort`.
    """
    order = in_data.argsort(axis=1)
    in_data, on_grid = (np.take_along_axis(part, order, axis=1) for part in (in_data, on_grid))
    floor = _LEAST_DISTANCE**2 * in_data[:, -1:] + np.finfo(float).tiny
    logs, n_others = np.log(np.maximum(in_data, floor)), in_data.shape[1]
    if (is_tie := in_data[:, 1:] == in_data[:, :-1]).any():
        ranks = np.pad(~is_tie, ((0, 0), (1, 0))).cumsum(axis=1) * (on_grid.max() + 1)
        on_grid = np.sort(ranks + on_grid) - ranks
    n_bits = n_others.bit_length()
    places = np.sort(on_grid << n_bits | np.arange(n_others)) & (1 << n_bits) - 1
    logs += np.log(on_grid)
    steps = np.take_along_axis(logs, places, axis=1) - logs
    return (steps.cumsum(axis=1) / (4 * np.arange(1, n_others + 1))).mean(axis=1)


def purity(som: FittedMap, X: ArrayLike, labels: ArrayLike) -> float:
    """Return the share of rows that have the commonest label of their node.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like or sparse matrix, shape (n_samples, n_features)
        Rows without a winner are left out.
    labels : array-like, shape (n_samples,)

    Returns
    -------
    float
        Up to 1. It rises with the number of nodes, so compare maps of one size.
    """
    winners = np.asarray(FittedMap.predict(*unwrap(som, X)))
    classes = classify(labels, len(winners))
    if winners.max() < 0:
        raise ValueError(NO_USABLE_ROW)
    is_counted = (winners >= 0) & (classes.codes < classes.n_labelled)
    if not is_counted.any():
        raise ValueError("No row that has a winner has a label. Label some rows.")
    pairs = winners[is_counted], classes.codes[is_counted]
    counts = sparse.csr_array((np.ones(len(pairs[0])), pairs))
    return float(counts.max(axis=1).sum() / len(pairs[0]))


def rows_per_node(som: FittedMap, X: ArrayLike) -> list[np.ndarray]:
    """Return the rows that each node wins, nearest first.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like or sparse matrix, shape (n_samples, n_features)

    Returns
    -------
    list of ndarray of int, of length n_nodes
        Positions in `X`.
    """
    distances, winners = nearest_node(*unwrap(som, X))
    order = np.lexsort((distances, winners))
    return np.split(order, np.searchsorted(winners[order], np.arange(len(map_of(som).grid_))))[1:]


def top_features(
    som: FittedMap, n_features: int = 5, *, standardize: bool | str = "auto"
) -> np.ndarray:
    """Return the features in which each node is highest above the mean of all nodes.

    Parameters
    ----------
    som : fitted map or Pipeline
    n_features : int, default=5
        How many for each node, at most.
    standardize : "auto" or bool, default="auto"
        Whether to count in each feature's standard deviations over the nodes. That would put the
        rarest words of a text first, so "auto" does not for the cosine and correlation metrics, or
        from 1,000 features on.

    Returns
    -------
    ndarray of int, shape (n_nodes, n_features)
        Columns of the data, highest first: an index into any array of feature names.
    """
    codebook, metric = node_features(som)[0], map_of(som)._fitted_metric
    if not isinstance(n_features, Integral) or n_features < 1:
        raise ValueError(f"n_features must be an integer of 1 or more, got {n_features!r}.")
    if standardize not in ("auto", True, False):
        raise ValueError(f"standardize must be 'auto', True or False, got {standardize!r}.")
    if standardize == "auto":
        standardize = not metric.is_unit and codebook.shape[1] < _MANY_FEATURES
    count = min(int(n_features), codebook.shape[1])
    mean = codebook.mean(axis=0, dtype=np.float64)
    parts = list(gen_batches(len(codebook), max(1, _BLOCK_VALUES // len(mean))))
    spread = np.ones(len(mean))
    if standardize:
        squares = sum(np.square(codebook[part] - mean).sum(axis=0) for part in parts)
        spread = np.sqrt(np.where(np.ptp(codebook, axis=0) > 0, squares / len(codebook), np.inf))
    return np.vstack([_least_columns((mean - codebook[part]) / spread, count) for part in parts])


def _least_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Return each row's `count` least columns, the lowest on a tie. It overwrites `scores`."""
    if count > _FEW_COLUMNS:
        return scores.argsort(axis=1, kind="stable")[:, :count].copy()
    columns = np.empty((len(scores), count), np.intp)
    for column in columns.T:
        column[:] = scores.argmin(axis=1)
        scores[np.arange(len(scores)), column] = np.inf
    return columns


def nearest_node(som: FittedMap, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's distance to its winner and that winner, in memory whatever `X` is."""
    both = np.asarray(np.hstack(FittedMap.kneighbors(som, X, 1)))  # on Dask, in one pass
    return both[:, 0], both[:, 1].astype(np.int32)


def _squared_grid_distances(grid: Grid, origins: np.ndarray) -> np.ndarray:
    """Return the squared distances on the grid to all nodes, the short way round."""
    if grid.lattice is None:
        return csgraph.dijkstra(grid._topology.touching, indices=origins, unweighted=True) ** 2
    squared = np.zeros((len(origins), len(grid)))
    for positions, period in zip(grid.positions.T, grid._topology.periods, strict=True):
        steps = np.abs(positions - positions[origins, None])
        squared += (np.minimum(steps, period - steps) if period else steps) ** 2
    return squared
