"""Missing values, filled in from a map."""

from typing import Any

import numpy as np

from fastsom.kernels.every_node import complete_residuals, soft_means
from fastsom.parallel import Workers, serial_blas
from fastsom.search import Metric, Searcher, search_rows
from fastsom.search.scatter import Scatter
from fastsom.search.unit import unit_rows

_FAINT = 0.1  # if less of a unit vector's length is observed, that says too little of its scale
# The unit is the squared typical error over the root of the number of features. That is about how
# far chance moves a squared distance.
_SOFTNESS, _SOFTNESS_WITH_SCATTER = 3.5, 6
_SCATTER_RANK, _NODES_PER_RANK = 4, 20
_RIDGE = 0.05
_MOST_DEPARTURE = 5  # spreads; a mistyped value must not drag the rest of its row along


def scatter_for_gaps(codebook: np.ndarray, sample: Searcher, weights: np.ndarray | None) -> Scatter:
    """Return the scatter around near nodes. That around BMUs lacks the directions along the map."""
    rank = min(1 + len(codebook) // _NODES_PER_RANK, _SCATTER_RANK)
    return Scatter.of(codebook, sample, weights, rank)


def fill_gaps(
    codebook: np.ndarray, metric: Metric, error: float, scatter: Scatter | None, plain: Searcher
) -> Any:
    """Return the values of `plain` rows with NaN replaced, as softly as a typical `error`."""
    out, workers = plain.values.copy(), plain.workers
    if not plain.has_gaps:
        return out
    softness = _SOFTNESS if scatter is None else _SOFTNESS_WITH_SCATTER
    softness *= (2 * error if metric.is_unit else error**2) / codebook.shape[1] ** 0.5
    incomplete = np.flatnonzero(np.isnan(out).any(axis=1))
    given = out[incomplete]
    needs_all = metric.is_unit or scatter is not None
    estimates = np.full_like(given, np.nan) if needs_all else given.copy()
    _fill_softly(search_rows(metric, given, workers, has_gaps=True), codebook, softness, estimates)
    if metric.is_unit:
        estimates = _in_units_of(given, estimates, metric, workers)
    elif scatter is not None:
        estimates = _with_scatter(given, estimates, scatter, workers)
    out[incomplete] = np.where(np.isnan(given), estimates, given)
    return out


def _with_scatter(
    given: np.ndarray, means: np.ndarray, scatter: Scatter, workers: Workers
) -> np.ndarray:
    """Add to `means` what a row's observed departures from them say of its missing ones."""
    residuals = np.subtract(given, means, dtype=np.float64) / scatter.spreads
    np.clip(residuals, -_MOST_DEPARTURE, _MOST_DEPARTURE, out=residuals)
    width, ridge = given.shape[1], _RIDGE + given.shape[1] / scatter.n_rows
    with serial_blas():
        values, axes = np.linalg.eigh(scatter.correlations)
        precision = axes / (values.clip(0) + ridge) @ axes.T

    def task(start: int, stop: int) -> None:
        complete_residuals(residuals, precision, np.empty(width, np.intp), start, stop)

    workers.run(task, len(given), 20 + width**2)
    return np.clip(means + residuals * scatter.spreads, scatter.lows, scatter.highs)


def _fill_softly(rows: Searcher, codebook: np.ndarray, softness: float, out: np.ndarray) -> None:
    """Replace the NaN in `out` by the mean of all nodes under exp(-squared distance / `softness`).

    A row without a winner gets their plain mean.
    """
    columns = np.ones((codebook.shape[1] + 1, len(codebook)))
    columns[:-1], softness = codebook.T, max(float(softness), float(np.finfo(float).tiny))

    def task(part: slice, squared: np.ndarray) -> None:
        soft_means(squared, softness, columns, rows.placeable[part], out)

    rows.against_all(codebook, task, rows.placeable)
    blank = out[rows.blank]
    out[rows.blank] = np.where(np.isnan(blank), columns[:-1].mean(axis=1), blank)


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
