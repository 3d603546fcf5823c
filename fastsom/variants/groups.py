"""Clusters of a map's nodes."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fastsom.grid import Grid
from fastsom.search import Searcher, make_searcher
from fastsom.training.run import Run
from fastsom.variants.linkage import link


def group_nodes(
    run: Run, hits: np.ndarray, count: int | None, clusterer: Any, along_grid: bool
) -> np.ndarray:
    """Return each node's cluster, numbered by falling hits, or -1 for noise.

    A `count` of None is automatic, and a `clusterer` of None is average linkage.
    """
    is_busy, metric, workers = hits > 0, run.codebook.metric, run.source.workers
    codebook = run.codebook.export()
    busy, nodes = codebook[is_busy], make_searcher(metric, codebook, workers)
    hosts = nodes.bmus(busy)  # for each node, the one in `busy` that stands for it
    hosts[is_busy], links = np.arange(len(busy)), None
    if along_grid:
        links = _host_along_grid(run.plan.grid, codebook, nodes, is_busy, hosts)

    count = count and min(count, len(busy))
    if len(busy) == 1:
        groups = np.zeros(1, np.intp)
    elif clusterer is None:
        distances = make_searcher(metric, busy, workers).all_distances(busy)
        groups = link(distances, hits[is_busy], count, links)
    else:
        settings = {"n_clusters": count, "connectivity": links}
        settings = {name: value for name, value in settings.items() if value is not None}
        is_weighted = has_fit_parameter(clusterer, "sample_weight")
        weights = {"sample_weight": hits[is_busy]} if is_weighted else {}
        groups = clone(clusterer).set_params(**settings).fit_predict(busy, **weights)
    return _by_size(groups, hits[is_busy])[hosts]


def _host_along_grid(
    grid: Grid, codebook: np.ndarray, nodes: Searcher, is_busy: np.ndarray, hosts: np.ndarray
) -> sparse.csr_array:
    """Move each empty node to the host nearest along the grid. Return which hosts then touch."""
    around = np.ascontiguousarray(grid._topology.surroundings[0][:-1])
    heads, slots = np.nonzero(around >= 0)
    lengths = nodes.distances(codebook, around)[heads, slots] + np.finfo(float).tiny
    tails = around[heads, slots]
    paths = sparse.csr_array((lengths, (heads.astype(np.int32), tails)))
    starts = np.flatnonzero(is_busy)
    sources = dijkstra(paths, indices=starts, min_only=True, return_predecessors=True)[2]
    hosts[sources >= 0] = hosts[sources[sources >= 0]]
    return sparse.csr_array((np.ones(len(heads)), (hosts[heads], hosts[tails])))


def _by_size(groups: np.ndarray, hits: np.ndarray) -> np.ndarray:
    is_kept, numbers = groups >= 0, np.full(len(groups), -1)
    members = np.unique(groups[is_kept], return_inverse=True)[1]
    order = np.argsort(-np.bincount(members, hits[is_kept]), kind="stable")
    numbers[is_kept] = np.argsort(order)[members]
    return numbers
