"""Shortest paths through the neighbour graph."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fastsom.embed.base import power_of_two
from fastsom.embed.scaling import REMOTE, empty_table, typical, working_dtype
from fastsom.kernels.paths import relax
from fastsom.kernels.sparse import Csr
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.neighbors import GraphSpace, Space

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # heads, tails and lengths, which may be zero


def geodesics(space: Space, k: int, sources: np.ndarray, joins_parts: bool = True) -> np.ndarray:
    """Return the (n_samples, n_sources) lengths of paths along edges to `k` neighbours.

    An edge counts as no longer than `REMOTE` typical ones. Unless the graph's parts are joined, the
    paths between them are infinite.
    """
    n_rows = len(space)
    table, (lengths, rows) = empty_table(n_rows, len(sources), space.values.dtype), space.graph(k)
    heads, places = np.nonzero(np.isfinite(lengths))
    edges = heads, rows[heads, places], lengths[heads, places]
    heads, tails, lengths = _connected(space, edges) if joins_parts else edges
    lengths = np.minimum(lengths, REMOTE * typical(lengths))
    dtype = working_dtype(lengths, table.dtype)
    # Numbering the nodes along the graph takes the fewest sweeps.
    order = csgraph.reverse_cuthill_mckee(_pattern(heads, tails, n_rows))
    places = np.argsort(order)
    ends = places[np.array([np.append(heads, tails), np.append(tails, heads)])]
    keys, firsts = np.unique(ends[0] * n_rows + ends[1], return_index=True)
    indptr = np.searchsorted(keys, np.arange(n_rows + 1) * n_rows)
    unit = power_of_two(lengths.max())
    weights = (np.tile(lengths, 2)[firsts] / unit).astype(dtype)
    graph = Csr(indptr, (keys % n_rows).astype(np.int32), weights)

    def task(start: int, stop: int) -> None:
        found, is_open = aligned_empty((n_rows, LANES), dtype), np.zeros(n_rows, bool)
        for first in range(start * LANES, stop * LANES, LANES):
            origins = places[sources[first : first + LANES]]
            found[:] = np.inf
            found[origins, np.arange(len(origins))], is_open[origins] = 0, True
            relax(graph, found, is_open)
            table[:, first : first + LANES] = found.take(places, axis=0)[:, : len(origins)] * unit

    space.workers.run(task, -(-len(sources) // LANES), 30 * len(keys))
    return table


def _pattern(heads: np.ndarray, tails: np.ndarray, n_rows: int) -> sparse.csr_array:
    ends = heads.astype(np.int32), tails.astype(np.int32)
    return sparse.csr_array((np.ones(len(heads), bool), ends), (n_rows, n_rows))


def _connected(space: Space, edges: Edges) -> Edges:
    """Join each part to its nearest other until one is left, as in Borůvka's spanning tree."""
    n_parts, parts = csgraph.connected_components(_pattern(*edges[:2], len(space)), directed=False)
    if n_parts > 1 and isinstance(space, GraphSpace):
        raise ValueError(
            f"The precomputed graph has {n_parts} separate parts at this n_neighbors, and the "
            "distances between them are unknown. Use more neighbours, or pass the rows."
        )
    if n_parts > 1:
        warnings.warn(
            f"The neighbour graph has {n_parts} separate parts, which are joined at their closest "
            "rows. Distances between parts say little; a higher n_neighbors may connect them.",
            stacklevel=6,
        )
    while n_parts > 1:
        gaps, partners = np.full(len(space), np.inf), np.zeros(len(space), np.intp)
        is_seeking = parts != np.bincount(parts).argmax()  # the largest part is found by others
        # Two parts differ in some bit of their numbers, so a few searches cover all pairs.
        for bit in range(int(n_parts - 1).bit_length()):
            for side in (0, 1):
                is_target = (parts >> bit & 1) == side
                targets, rows = np.flatnonzero(is_target), np.flatnonzero(is_seeking & ~is_target)
                if len(rows):
                    distances, found = space.subset(targets).nearest(space.values[rows], 1)
                    is_nearer = distances[:, 0] <= gaps[rows]
                    gaps[rows[is_nearer]] = distances[is_nearer, 0]
                    partners[rows[is_nearer]] = targets[found[is_nearer, 0]]
        by_gap = np.flatnonzero(is_seeking)[np.argsort(gaps[is_seeking], kind="stable")]
        rows = by_gap[np.unique(parts[by_gap], return_index=True)[1]]
        heads, tails, lengths = map(np.append, edges, (rows, partners[rows], gaps[rows]))
        edges = heads, tails, lengths
        n_parts, parts = csgraph.connected_components(_pattern(heads, tails, len(space)), False)
    return edges
