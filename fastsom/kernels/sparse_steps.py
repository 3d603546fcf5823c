"""The stochastic rule on sparse rows.

Node v is ``scales[v] * columns[:, v]``, and its squared length is tracked. Shrinking a node then
changes one number, so a step costs the row's non-zeros times the nodes, not the features.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import (
    EUCLIDEAN,
    TANIMOTO,
    exact_distance,
    reported,
    squared_length,
    tanimoto,
)
from fastsom.kernels.graph import Walker
from fastsom.kernels.jit import inner, kernel
from fastsom.kernels.neighborhood import Window, weigh
from fastsom.kernels.sparse import PANEL, Csr, combine, scatter, span_of
from fastsom.kernels.vector import LANES, store

_CLOSE_CALL = 1e-13  # of the squared lengths
_LEAST_SCALE = 1e-140
_LONGEST_COLUMN = 1e300  # squared; its product with a row of the largest values stays finite


class ScaledNodes(NamedTuple):
    """The nodes between steps, and the steps' scratch."""

    columns: np.ndarray
    scales: np.ndarray
    lengths: np.ndarray  # squared
    dampers: np.ndarray  # what each node's steps are multiplied by
    node_cells: np.ndarray
    window: Window
    is_unit: bool
    is_tanimoto: bool
    dots: np.ndarray  # of the row with each node
    per_node: np.ndarray  # distances while the winner is chosen, and then the sizes of the steps
    h: np.ndarray  # by cell
    dense_row: np.ndarray  # zeros
    dense_node: np.ndarray


@inner
def _choose(csr: Csr, row: int, length: float, nodes: ScaledNodes) -> tuple[int, float]:
    """Return the winner and its distance, from the dot products."""
    columns, scales, lengths, dots = nodes.columns, nodes.scales, nodes.lengths, nodes.dots
    distances, x, dense_node = nodes.per_node, nodes.dense_row, nodes.dense_node
    is_tanimoto = nodes.is_tanimoto
    winner, limit = 0, np.inf
    for node in range(len(scales)):
        dots[node] *= scales[node]
        size = length + lengths[node]
        distance, error = max(size - 2 * dots[node], 0.0), _CLOSE_CALL * size
        if is_tanimoto:
            distance, error = tanimoto(distance, size), _CLOSE_CALL
        distances[node] = distance - error
        if distance + error < limit:
            winner, limit = node, distance + error
    n_close = 0
    for node in range(len(scales)):
        n_close += distances[node] <= limit
    if n_close == 1:
        return winner, (distances[winner] + limit) / 2
    lowest = np.inf
    scatter(csr, row, 1.0, x)
    for node in range(len(scales)):
        if distances[node] <= limit:
            for feature in range(len(x)):
                dense_node[feature] = scales[node] * columns[feature, node]
            distance = exact_distance(x, dense_node, TANIMOTO if is_tanimoto else EUCLIDEAN)
            if distance < lowest:
                winner, lowest = node, distance
    scatter(csr, row, 0.0, x)
    return winner, lowest


@kernel
def train_sparse_steps(
    csr: Csr,
    weights: np.ndarray | None,
    rows: np.ndarray,
    rate: float,
    table: np.ndarray,
    walker: Walker | None,
    nodes: ScaledNodes,
) -> float:
    """Take one step for each of `rows`, and return the weighted sum of the winners' distances."""
    columns, scales, lengths, dots = nodes.columns, nodes.scales, nodes.lengths, nodes.dots
    additions, h, node_cells, is_unit = nodes.per_node, nodes.h, nodes.node_cells, nodes.is_unit
    indptr, indices, data = csr
    error = 0.0
    for row in rows:
        length = squared_length(csr.data[span_of(csr, row)])
        for first in range(0, columns.shape[1], PANEL):
            low, high = combine(csr, row, columns, first)
            store(dots, first, low)
            store(dots, first + LANES, high)
        winner, distance = _choose(csr, row, length, nodes)
        weight = 1.0 if weights is None else weights[row]
        error += weight * (distance if nodes.is_tanimoto else reported(distance, is_unit))

        weigh(table, nodes.window, walker, node_cells[winner], h)
        first, last = len(scales), 0
        for node in range(len(scales)):
            gain = min(1.0, rate * weight) * nodes.dampers[node] * h[node_cells[node]]
            additions[node] = 0
            if gain == 0:
                continue
            keep = 1 - gain
            moved = keep * keep * lengths[node] + 2 * keep * gain * dots[node]
            moved += gain * gain * length
            if is_unit:
                if moved < _CLOSE_CALL:  # the midpoint of opposite directions has no direction
                    continue
                keep, gain, moved = keep / np.sqrt(moved), gain / np.sqrt(moved), 1.0
            scales[node] *= keep
            is_long = moved > _LONGEST_COLUMN * scales[node] * scales[node]
            if is_long or not _LEAST_SCALE < scales[node] < 1 / _LEAST_SCALE:
                for feature in range(len(columns)):
                    columns[feature, node] *= scales[node]
                scales[node] = 1.0
            lengths[node], additions[node] = max(moved, 0.0), gain / scales[node]
            first, last = min(first, node), node + 1
        for at in range(indptr[row], indptr[row + 1]):
            moving, steps, value = columns[indices[at], first:last], additions[first:last], data[at]
            for node in range(len(moving)):
                moving[node] += value * steps[node]
    return error
