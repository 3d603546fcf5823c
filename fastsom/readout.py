"""Soft readings of a map: where rows lie on it, and what their missing values would be."""

import numpy as np

from fastsom.grid.topology import Topology
from fastsom.kernels.place import mean_positions, to_exponents
from fastsom.parallel import serial_blas
from fastsom.rows import Rows


def place(rows: Rows, codebook: np.ndarray, topology: Topology) -> np.ndarray:
    """Return each row's position among its winner and the nodes that touch it; NaN without one."""
    winners, measure = rows.winners(codebook), rows.measurer(codebook)
    (around, steps), out = topology.surroundings, np.empty((len(rows), 2), rows.dtype)

    def task(part: slice) -> None:
        nodes = around.take(winners[part], axis=0)
        distances, weights = np.empty(nodes.shape), np.empty(nodes.shape, rows.dtype)
        measure(part.start, nodes, distances)
        to_exponents(distances, weights)
        mean_positions(
            np.exp(weights, out=weights), winners[part], topology.positions, steps, out[part]
        )

    rows.in_chunks(task, around.shape[1])
    return topology.fold(out)


def soft_nodes(rows: Rows, codebook: np.ndarray, softness: float) -> np.ndarray:
    """Return for each row the mean of all nodes, weighted by exp(-squared distance / `softness`).

    A row without a winner gets their plain mean.
    """
    measure, out = rows.measurer(codebook), np.empty((len(rows), codebook.shape[1]))
    wide_codebook, every_node = (
        codebook.astype(np.float64),
        np.arange(len(codebook), dtype=np.int32),
    )

    def task(part: slice) -> None:
        nodes = np.tile(every_node, (part.stop - part.start, 1))
        distances = np.empty(nodes.shape)
        measure(part.start, nodes, distances)
        distances[np.isin(np.arange(part.start, part.stop), rows.blank)] = 0
        excess = distances - distances.min(axis=1, keepdims=True)
        softness_or_least = max(softness, np.finfo(float).tiny)
        exponents = np.minimum(excess, 80 * softness_or_least) / -softness_or_least
        weights = np.exp(exponents.astype(np.float32)) * (exponents > -80)
        out[part] = weights @ wide_codebook / weights.sum(axis=1, keepdims=True, dtype=np.float64)

    with serial_blas():
        rows.in_chunks(task, len(codebook))
    return out
