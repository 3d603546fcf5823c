"""Rows against all nodes, in float64: for mixed layers, many neighbours and imputing."""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN, MANHATTAN, TANIMOTO, accumulate
from fastsom.kernels.jit import ZERO, inner, inner_any_order, kernel
from fastsom.kernels.vector import (
    LANES,
    Vector,
    broadcast,
    fma,
    least,
    load,
    minimum,
    splat,
    store,
    where_less,
)

_MOST_SWEEPS, _LEAST_STEP = 200, 1e-6
GROUP = 2 * LANES  # nodes that are measured together


class Observed(NamedTuple):
    """The values that some rows have, without their gaps."""

    values: np.ndarray
    offsets: np.ndarray  # each value's feature, times `GROUP`
    counts: np.ndarray


def padded(n_nodes: int) -> int:
    """Return a count of nodes, rounded up to whole groups."""
    return -(-n_nodes // GROUP) * GROUP


@kernel
def list_observed(X: np.ndarray, rows: np.ndarray, observed: Observed) -> None:
    """Write the values that `rows` have."""
    values, offsets, counts = observed
    for at in range(len(rows)):
        x, count = X[rows[at]], 0
        for feature in range(len(x)):
            values[at, np.uintp(count)], offsets[at, np.uintp(count)] = x[feature], feature * GROUP
            count += not np.isnan(x[feature])
        counts[at] = count


@inner
def _measure(values: np.ndarray, offsets: np.ndarray, group: np.ndarray, metric: int) -> tuple:
    """Return the kernel distances from a row's observed `values` to both halves of a group."""
    low = high = splat(0.0)
    for at in range(len(values)):
        value, offset = broadcast(values, at), ZERO + offsets[at]
        low = accumulate(low, value - load(group, offset), metric)
        high = accumulate(high, value - load(group, offset + LANES), metric)
    return low, high


@inner
def _to_tanimoto(
    squared: Vector, values: np.ndarray, offsets: np.ndarray, group: np.ndarray, first: int
) -> Vector:
    lengths = zero = splat(0.0)
    for at in range(len(values)):
        value, nodes = broadcast(values, at), load(group, offsets[at] + first)
        lengths = lengths + fma(value, value, nodes * nodes)
    return where_less(zero, lengths, (squared + squared) / (squared + lengths), zero)


@kernel
def add_distances(
    observed: Observed, groups: np.ndarray, metric: int, gains: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` the squared distances from `observed` rows to all nodes, times their `gains`.

    `groups` is the codebook as (n_groups, n_features, GROUP). One stays in the cache for all rows.
    """
    for number in range(len(groups)):
        group = groups[number]
        for row in range(len(gains)):
            count, gain = observed.counts[row], gains[row]
            if gain == 0:
                continue
            values, offsets = observed.values[row, :count], observed.offsets[row, :count]
            low, high = _measure(values, offsets, group, metric)
            if metric == TANIMOTO:
                low = _to_tanimoto(low, values, offsets, group, ZERO)
                high = _to_tanimoto(high, values, offsets, group, ZERO + LANES)
            boost = len(group) / count if metric == EUCLIDEAN or metric == MANHATTAN else 1.0
            if metric != EUCLIDEAN:
                low, high, boost = low * low, high * high, boost * boost
            at, scale = row * out.shape[1] + number * GROUP, splat(gain * boost)
            store(out, at, fma(scale, low, load(out, at)))
            store(out, at + LANES, fma(scale, high, load(out, at + LANES)))


@inner
def decay(t: Vector) -> Vector:
    """Return exp(-t) to within 1e-13, as the 256th power of a short series, and 0 from 80 on."""
    small, value = t * splat(-1 / 256), splat(1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = fma(value, small, splat(coefficient))
    for _ in range(8):
        value = value * value
    return where_less(t, splat(80.0), value, splat(0.0))


@inner_any_order
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for at in range(len(b)):
        total += a[at] * b[at]
    return total


@kernel
def complete_residuals(
    residuals: np.ndarray, precision: np.ndarray, gaps: np.ndarray, start: int, stop: int
) -> None:
    """Replace the NaN in these rows by their mean given the other values, under a gaussian.

    It is solved by Gauss-Seidel sweeps. `gaps` is scratch for a row's missing features.
    """
    for row in range(start, stop):
        values, n_gaps = residuals[row], 0
        for feature in range(len(values)):
            if np.isnan(values[feature]):
                values[feature], gaps[n_gaps] = 0, feature
                n_gaps += 1
        for _ in range(_MOST_SWEEPS):
            longest = 0.0
            for feature in gaps[:n_gaps]:
                step = _dot(values, precision[feature]) / precision[feature, feature]
                values[feature], longest = values[feature] - step, max(longest, abs(step))
            if longest < _LEAST_STEP:
                break


@kernel
def soft_means(
    squared: np.ndarray, softness: float, columns: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Replace the NaN in some `rows` of `out` by a mean of nodes under exp(-squared / softness).

    `columns` is the transposed codebook and then a row of ones. `squared` is overwritten.
    """
    for at in range(len(rows)):
        weights, values, lowest = squared[at], out[rows[at]], splat(np.inf)
        for first in range(0, len(weights), LANES):
            lowest = minimum(lowest, load(weights, first))
        lowest, sharpness = splat(least(lowest)), splat(1 / softness)
        for first in range(0, len(weights), LANES):
            distance = load(weights, first)
            excess = where_less(lowest, distance, distance - lowest, splat(0.0))
            store(weights, first, decay(excess * sharpness))
        total = _dot(weights, columns[len(values)])
        for feature in range(len(values)):
            if np.isnan(values[feature]):
                values[feature] = _dot(weights, columns[feature]) / total
