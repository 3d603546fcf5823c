"""Soft readings of a map: where rows lie on it, and what their missing values would be."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.grid.topology import Topology
from fastsom.kernels.place import mean_positions, to_exponents
from fastsom.parallel import Workers, serial_blas
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.unit import unit_rows

_FAINT = 0.1  # of a unit shape's length; less of it in sight says too little of the scale
_SOFTNESS = 1.5  # of imputing, in squared typical errors; it does best on hidden measurements


def nearest_with_distances(
    codebook: np.ndarray, k: int, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from each row to its `k` nearest nodes, and those nodes."""
    nodes = rows.nearest(codebook, k)
    distances = rows.distances(codebook, nodes)
    # The order is exact and the distances are rounded, so close ones could seem out of order.
    return np.maximum.accumulate(distances, axis=1, out=distances), nodes


def place(rows: Rows, codebook: np.ndarray, topology: Topology) -> np.ndarray:
    """Return each row's position among its winner and the nodes that touch it; NaN without one."""
    nodes = codebook if rows.is_held else codebook.copy()  # the result may be lazy
    return rows.per_row(partial(_place, nodes, topology), (2,), rows.dtype)


def _place(codebook: np.ndarray, topology: Topology, rows: Rows) -> np.ndarray:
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
    wide_codebook, softness = codebook.astype(np.float64), max(softness, np.finfo(float).tiny)

    def task(part: slice) -> None:
        nodes = np.tile(np.arange(len(codebook), dtype=np.int32), (part.stop - part.start, 1))
        distances = np.empty(nodes.shape)
        measure(part.start, nodes, distances)
        distances[np.isin(np.arange(part.start, part.stop), rows.blank)] = 0
        excess = distances - distances.min(axis=1, keepdims=True)
        exponents = np.minimum(excess, 80 * softness) / -softness
        weights = np.exp(exponents.astype(np.float32)) * (exponents > -80)
        sums = (weights[:, None] @ wide_codebook)[:, 0]  # row by row, so others change no bit
        out[part] = sums / weights.sum(axis=1, keepdims=True, dtype=np.float64)

    with serial_blas():
        rows.in_chunks(task, len(codebook))
    return out


def fill_gaps(
    codebook: np.ndarray, metric: Metric, error: float, values: Any, workers: Workers
) -> Any:
    """Return a copy of `values` with NaN replaced by `soft_nodes`, as soft as a typical `error`."""
    out = values.copy()
    if sparse.issparse(out) or not len(incomplete := np.flatnonzero(np.isnan(out).any(axis=1))):
        return out
    given = out[incomplete]
    rows = make_rows(given, metric, workers, has_gaps=True)
    estimates = soft_nodes(rows, codebook, _SOFTNESS * (2 * error if metric.is_unit else error**2))
    if metric.is_unit:
        estimates = _in_units_of(given, estimates, metric, workers)
    out[incomplete] = np.where(np.isnan(given), estimates, given)
    return out


def _in_units_of(
    given: np.ndarray, shapes: np.ndarray, metric: Metric, workers: Workers
) -> np.ndarray:
    """Scale and shift unit `shapes` to have each row's length and centre where it is observed."""
    seen = np.where(np.isnan(given), np.nan, shapes)
    centres, lengths = np.nan_to_num(unit_rows(given, metric, workers)[1]).T[:, :, None]
    own_centres, own_lengths = np.nan_to_num(unit_rows(seen, metric, workers)[1]).T[:, :, None]
    scales = lengths / np.where(own_lengths > _FAINT, own_lengths, 1)
    fitted = centres + scales * (shapes - own_centres)
    return np.where(np.isnan(given).all(axis=1)[:, None], shapes, fitted)
