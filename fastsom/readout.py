"""What is read off a search: distances, positions on the map, and each row's errors."""

from functools import partial

import numpy as np

from fastsom.grid.topology import Topology
from fastsom.kernels.place import lie_apart, place_rows
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.rows import Rows


def nearest_with_distances(
    codebook: np.ndarray, k: int, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from each row to its `k` nearest nodes, and those nodes."""
    nodes = rows.nearest(codebook, k)
    distances = rows.distances(codebook, nodes)
    # The order is exact and the distances are rounded, so close ones could seem out of order.
    return np.maximum.accumulate(distances, axis=1, out=distances), nodes


def place(codebook: np.ndarray, topology: Topology, rows: Rows) -> np.ndarray:
    """Return each row's position among its winner and the nodes that touch it; NaN without one."""
    winners, measure = rows.winners(codebook), rows.measurer(codebook)
    (around, steps), out = topology.surroundings, np.empty((len(rows), 2), rows.dtype)

    def task(part: slice) -> None:
        nodes = around.take(winners[part], axis=0)
        distances, block = np.empty(nodes.shape), aligned_empty((nodes.shape[1], LANES), float)
        measure(part.start, nodes, distances)
        place_rows(distances, winners[part], topology.positions, steps, block, out[part])

    rows.in_chunks(task, around.shape[1])
    return topology.fold(out)


def errors(codebook: np.ndarray, rows: Rows) -> np.ndarray:
    """Return each row's distance to its winner, or 0 if it has none."""
    distances = rows.distances(codebook, rows.nearest(codebook, 1)).ravel()
    distances[rows.blank] = 0
    return distances


def tears(codebook: np.ndarray, topology: Topology, rows: Rows) -> np.ndarray:
    """Return whether each row's two nearest nodes lie apart."""
    out, touching = np.zeros(len(rows), bool), topology.touching
    if len(codebook) > 1:
        task = partial(lie_apart, rows.nearest(codebook, 2), touching.indptr, touching.indices, out)
        rows.workers.run(task, len(rows), 5 + touching.nnz / len(codebook))
    return out
