"""Clusters of a map's nodes."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fastsom.parallel import Workers, serial_blas
from fastsom.rows import Rows, make_rows
from fastsom.som import SOM

_MOST_AUTO_CLUSTERS = 30
_MOST_LINKED_NODES = 10_000  # their distances take 800 MB


def check_linkage_size(n_nodes: int) -> None:
    """Refuse more nodes than average linkage has room for."""
    if n_nodes > _MOST_LINKED_NODES:
        raise ValueError(
            f"Average linkage of {n_nodes:,} nodes is past the limit of {_MOST_LINKED_NODES:,}. "
            "Use a smaller grid, or a clusterer such as KMeans."
        )


def group_nodes(
    som: SOM, hits: np.ndarray, count: int | None, clusterer: Any, along_grid: bool
) -> np.ndarray:
    """Return each node's cluster, numbered by falling hits, or -1 for noise.

    A `count` of None is automatic, and a `clusterer` of None is average linkage.
    """
    is_busy, metric, workers = hits > 0, som._fitted_metric, Workers(som.n_jobs)
    busy, nodes = som.codebook_[is_busy], make_rows(som.codebook_, metric, workers)
    hosts = nodes.winners(busy).copy()  # for each node, the one in `busy` that stands for it
    hosts[is_busy], links = np.arange(len(busy)), None
    if along_grid:
        links = _host_along_grid(som, nodes, is_busy, hosts)

    count = count and min(count, len(busy))
    if len(busy) == 1:
        groups = np.zeros(1, np.intp)
    elif clusterer is None:
        every = np.tile(np.arange(len(busy), dtype=np.int32), (len(busy), 1))
        distances = make_rows(busy, metric, workers).distances(busy, every)
        groups = _link(distances, hits[is_busy], count, links)
    else:
        settings = {"n_clusters": count, "connectivity": links}
        settings = {name: value for name, value in settings.items() if value is not None}
        is_weighted = has_fit_parameter(clusterer, "sample_weight")
        weights = {"sample_weight": hits[is_busy]} if is_weighted else {}
        groups = clone(clusterer).set_params(**settings).fit_predict(busy, **weights)
    return _by_size(groups, hits[is_busy])[hosts]


def _host_along_grid(
    som: SOM, nodes: Rows, is_busy: np.ndarray, hosts: np.ndarray
) -> sparse.csr_array:
    """Move each empty node to the host nearest along the grid. Return which hosts then touch."""
    around = np.ascontiguousarray(som.grid_._topology.surroundings[0][:-1])
    heads, slots = np.nonzero(around >= 0)
    lengths = nodes.distances(som.codebook_, around)[heads, slots] + np.finfo(float).tiny
    tails = around[heads, slots]
    paths = sparse.csr_array((lengths, (heads.astype(np.int32), tails)))
    starts = np.flatnonzero(is_busy)
    sources = dijkstra(paths, indices=starts, min_only=True, return_predecessors=True)[2]
    hosts[sources >= 0] = hosts[sources[sources >= 0]]
    return sparse.csr_array((np.ones(len(heads)), (hosts[heads], hosts[tails])))


def _link(
    distances: np.ndarray, hits: np.ndarray, count: int | None, links: sparse.csr_array | None
) -> np.ndarray:
    """Cut the tree of average linkage into `count` groups, or where the silhouette is best."""
    from sklearn.cluster import linkage_tree  # slow to import

    # A metric's undefined distances are infinite, which linkage refuses.
    np.minimum(distances, 2 * distances[np.isfinite(distances)].max(initial=1e-300), out=distances)
    merges = linkage_tree(distances, connectivity=links, linkage="average", affinity="precomputed")
    if count is not None:
        return _cut(merges[0], count)
    # Rows on one node are taken to lie as far apart as that node from its nearest neighbour.
    np.fill_diagonal(distances, np.inf)
    np.fill_diagonal(distances, distances.min(axis=1))
    cuts = (_cut(merges[0], count) for count in range(2, min(len(hits), _MOST_AUTO_CLUSTERS) + 1))
    with serial_blas():
        return max(cuts, key=lambda groups: silhouette(distances, hits, groups))


def _cut(merges: np.ndarray, count: int) -> np.ndarray:
    """Return the groups of leaves that are left before the last ``count - 1`` merges."""
    n_leaves = len(merges) + 1
    children = merges[: n_leaves - count].ravel()
    parents = n_leaves + np.arange(len(children)) // 2
    forest = sparse.coo_array((np.ones(len(children)), (children, parents)), (2 * n_leaves,) * 2)
    return connected_components(forest, directed=False)[1][:n_leaves]


def silhouette(distances: np.ndarray, hits: np.ndarray, groups: np.ndarray) -> float:
    """Return the mean silhouette of rows that lie at their nodes, `hits` of them at each."""
    is_member = groups[:, None] == np.unique(groups)
    masses = is_member * hits[:, None]
    means = distances @ (masses / masses.sum(axis=0))
    own, other = means[is_member], np.where(is_member, np.inf, means).min(axis=1)
    return float(np.average((other - own) / np.maximum(own, other).clip(1e-300), weights=hits))


def _by_size(groups: np.ndarray, hits: np.ndarray) -> np.ndarray:
    is_kept, numbers = groups >= 0, np.full(len(groups), -1)
    members = np.unique(groups[is_kept], return_inverse=True)[1]
    order = np.argsort(-np.bincount(members, hits[is_kept]), kind="stable")
    numbers[is_kept] = np.argsort(order)[members]
    return numbers
