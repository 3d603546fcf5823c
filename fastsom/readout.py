"""What is read off a search: distances to the nearest nodes, and positions on the map."""

import numpy as np

from fastsom.grid.topology import Topology
from fastsom.kernels.place import mean_positions, to_exponents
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
        distances, weights = np.empty(nodes.shape), np.empty(nodes.shape, rows.dtype)
        measure(part.start, nodes, distances)
        to_exponents(distances, weights)
        np.exp(weights, out=weights)
        mean_positions(weights, winners[part], topology.positions, steps, out[part])

    rows.in_chunks(task, around.shape[1])
    return topology.fold(out)
