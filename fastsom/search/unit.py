"""Rows and nodes at unit length, for cosine and correlation."""

from functools import partial

import numpy as np

from fastsom.kernels.jit import frozen
from fastsom.kernels.unit import normalize_rows
from fastsom.parallel import Workers
from fastsom.search.metric import Metric


def unit_rows(X: np.ndarray, metric: Metric, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at unit length, and each one's centre and length (0 if it has none)."""
    unit, frames = np.empty(X.shape, X.dtype), np.empty((len(X), 2))
    task = partial(normalize_rows, frozen(X), metric.is_centred, unit, frames)
    workers.run(task, len(X), 10 + X.shape[1])
    return unit, frames


def prepare_nodes(codebook: np.ndarray, metric: Metric) -> np.ndarray:
    """Return the nodes as the metric keeps them. One without direction gets the first axis's."""
    if not metric.is_unit:
        return codebook
    unit, frames = unit_rows(codebook, metric, Workers(1))
    first_axis = np.eye(1, unit.shape[1], dtype=unit.dtype)
    unit[frames[:, 1] == 0] = unit_rows(first_axis, metric, Workers(1))[0]
    # Nodes that are in this form already keep their bits.
    is_kept = np.abs(frames - [0, 1]).max(axis=1) <= 4 * np.finfo(unit.dtype).eps
    unit[is_kept] = codebook[is_kept]
    return unit
