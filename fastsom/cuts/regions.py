"""Clusters that are each one region of the grid."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from fastsom.grid import Grid
from fastsom.search import Searcher


def host_along_grid(
    grid: Grid, codebook: np.ndarray, nodes: Searcher, busy: np.ndarray, hosts: np.ndarray
) -> sparse.csr_array:
    """Move each empty node to the host nearest along the grid. Return which hosts then touch."""
    around = np.ascontiguousarray(grid._topology.surroundings[0][:-1])
    heads, slots = np.nonzero(around >= 0)
    lengths = nodes.distances(codebook, around)[heads, slots] + np.finfo(float).tiny
    tails = around[heads, slots]
    paths = sparse.csr_array((lengths, (heads.astype(np.int32), tails)))
    sources = dijkstra(paths, indices=busy, min_only=True, return_predecessors=True)[2]
    hosts[sources >= 0] = hosts[sources[sources >= 0]]
    return sparse.csr_array((np.ones(len(heads)), (hosts[heads], hosts[tails])))


def join_regions(
    touching: sparse.csr_array, links: sparse.csr_array, labels: np.ndarray
) -> np.ndarray:
    """Keep each group's largest region, and let those grow over the others, link by link."""
    heads, tails = touching.nonzero()
    is_within = labels[heads] == labels[tails]
    same = sparse.coo_array(
        (is_within[is_within], (heads[is_within], tails[is_within])), links.shape
    )
    regions = connected_components(same, directed=False)[1]
    sizes = np.bincount(regions, links.sum(axis=1))[regions]
    by_size = np.argsort(-sizes, kind="stable")
    largest = regions[by_size[np.unique(labels[by_size], return_index=True)[1]]]
    is_placed, labels = np.isin(regions, largest), labels.copy()
    while True:
        members = np.eye(len(largest))[labels] * is_placed[:, None]
        is_near = (touching @ members > 0) & ~is_placed[:, None]
        if not (is_next := is_near.any(axis=1)).any():
            return labels
        labels[is_next] = np.where(is_near, links @ members, -1).argmax(axis=1)[is_next]
        is_placed |= is_next
