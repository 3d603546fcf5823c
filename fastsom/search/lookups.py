"""What is read off a search: distances, positions on the map, hits, and each row's errors."""

from functools import partial

import numpy as np

from fastsom.grid import Grid, Neighborhood
from fastsom.kernels.place import lie_apart, place_rows
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.searcher import Searcher

_COUNTED_AT_ONCE = 2**16  # np.bincount makes a wide copy of what it counts


def bmus(codebook: np.ndarray, searcher: Searcher, rows: np.ndarray | None = None) -> np.ndarray:
    """Return `Searcher.bmus`, with the arguments in the order that `partial` needs."""
    return searcher.bmus(codebook, rows)


def nearest_nodes(
    codebook: np.ndarray, k: int, searcher: Searcher
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from each row to its `k` nearest nodes, and those nodes."""
    nodes = searcher.nearest(codebook, k)
    distances = searcher.distances(codebook, nodes)
    # The order is exact and the distances are rounded, so close ones could seem out of order.
    return np.maximum.accumulate(distances, axis=1, out=distances), nodes


def positions(codebook: np.ndarray, grid: Grid, searcher: Searcher) -> np.ndarray:
    """Return each row's position among its BMU and the nodes that touch it; NaN without one."""
    winners, measure, topology = (
        searcher.bmus(codebook),
        searcher.measurer(codebook),
        grid._topology,
    )
    (around, steps), out = topology.surroundings, np.empty((len(searcher), 2), searcher.dtype)

    def task(part: slice, rows: np.ndarray) -> None:
        nodes = around.take(winners[part], axis=0)
        distances, block = np.empty(nodes.shape), aligned_empty((nodes.shape[1], LANES), float)
        measure(rows, nodes, distances)
        place_rows(distances, winners[part], topology.positions, steps, block, out[part])

    searcher.in_chunks(task, around.shape[1])
    return topology.fold(out)


def quantization_errors(codebook: np.ndarray, searcher: Searcher) -> np.ndarray:
    """Return each row's distance to its BMU, or NaN if it has none."""
    return searcher.distances(codebook, searcher.nearest(codebook, 1)).ravel()


def topographic_errors(codebook: np.ndarray, grid: Grid, searcher: Searcher) -> np.ndarray:
    """Return whether each row's first and second BMU lie apart on the grid."""
    out, touching = np.zeros(len(searcher), bool), grid._topology.touching
    if len(codebook) > 1:
        pairs = searcher.nearest(codebook, 2)
        task = partial(lie_apart, pairs, touching.indptr, touching.indices, out)
        searcher.workers.run(task, len(searcher), 5 + touching.nnz / len(codebook))
    return out


def distortions(
    codebook: np.ndarray, grid: Grid, neighborhood: Neighborhood, sigma: float, searcher: Searcher
) -> np.ndarray:
    """Return each row's sum of h(BMU, node) times the squared distance, or 0 without a BMU."""
    winners, measure = searcher.bmus(codebook), searcher.measurer(codebook)
    reach, totals = grid._topology.reach(neighborhood, sigma), np.empty(len(searcher))

    def task(part: slice, members: np.ndarray) -> None:
        nodes, weights = reach.around(winners[part].clip(0))
        nodes[winners[part] < 0] = -1
        measure(members, nodes, squared := np.empty(nodes.shape))
        np.fmax(squared, 0, out=squared)  # from NaN, where there is no node
        totals[part] = np.vecdot(squared, weights)

    searcher.in_chunks(task, reach.size)
    return totals


def hits(codebook: np.ndarray, searcher: Searcher, weights: np.ndarray | None) -> np.ndarray:
    """Search the rows, and return `count_hits`."""
    return count_hits(searcher.bmus(codebook), weights, len(codebook))


def count_hits(winners: np.ndarray, weights: np.ndarray | None, n_nodes: int) -> np.ndarray:
    """Return the weight that each node wins. A winner of -1 counts for none."""
    size = max(_COUNTED_AT_ONCE, n_nodes)
    counts = np.zeros(n_nodes + 1, int if weights is None else float)
    for part in (slice(first, first + size) for first in range(0, len(winners), size)):
        own = None if weights is None else weights[part]
        counts += np.bincount(winners[part] + 1, own, n_nodes + 1)
    return counts[1:]
