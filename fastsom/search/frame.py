"""The coordinates in which the search scores: centred, scaled, and for wide data sketched."""

import math
from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import frozen
from fastsom.kernels.search import FAR
from fastsom.parallel import Workers
from fastsom.principal import principal_axes

ROUNDOFF = 2.0**-24  # of float32
_SLAB = 128  # features projected at once: the error bound grows with this, not with the width
_CHUNK_VALUES = 2**17  # rows are sketched in chunks that fit the cache


def spaced_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` rows, spread evenly."""
    return X[:: -(-len(X) // count)]


class Packing(NamedTuple):
    """The rows as the search kernel reads them: a point is ``(source[row] - centre) * scale``.

    `unit` converts true distances to distances between points. For `slack`, see
    `fastsom.kernels.search`.
    """

    source: np.ndarray
    centre: np.ndarray
    scale: float
    unit: float
    slack: float


def _scoring_slack(width: int) -> float:
    # A score's rounding errors add up to (2 * width + 8) * ROUNDOFF * (|x| + |c|)^2 at most,
    # and (|x| + |c|)^2 <= (2|x| + |x - c|)^2 <= 5 * (|x|^2 + |x - c|^2).
    return 5 * (2 * width + 8) * ROUNDOFF


class Frame:
    """Points with all features: centred on a median, and scaled by a power of two to about 1."""

    has_rest = False

    def __init__(self, X: np.ndarray) -> None:
        sample = np.sort(spaced_rows(X, 63), axis=0)
        self.centre = sample[len(sample) // 2].copy()
        deviations = np.abs(sample.astype(np.float64) - self.centre)
        deviations = deviations[deviations > 0]
        spread = (
            np.partition(deviations, len(deviations) // 2)[len(deviations) // 2]
            if len(deviations)
            else 1.0
        )
        # A float32 difference that overflows must still land beyond FAR when scaled.
        self.scale = 2.0 ** min(max(-math.frexp(spread)[1], -60), 100)
        self.packing = Packing(X, self.centre, self.scale, self.scale, _scoring_slack(X.shape[1]))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return rows or nodes as points, in their own precision."""
        with np.errstate(over="ignore"):
            points = rows - self.centre
            points *= self.scale
        return np.clip(points, -FAR, FAR, out=points)


class Sketch:
    """Points with `rank` principal coordinates and then the length of the rest.

    Distances between sketches are lower bounds of those between the rows.
    """

    has_rest = True

    def __init__(self, frame: Frame, like: np.ndarray, rank: int, workers: Workers) -> None:
        X = frame.packing.source
        self._frame, self._workers = frame, workers
        sample = frame.points(spaced_rows(like, 16 * rank)).astype(np.float32, copy=False)
        # Outliers would use up the axes.
        lengths = np.abs(sample).max(axis=1)
        sample = sample[lengths <= 100 * np.quantile(lengths, 0.9, method="lower")]
        self._axes = np.ascontiguousarray(principal_axes(sample, rank, n_rounds=1), np.float32)

        # The leading coordinates are off by at most `drift` times the point's length.
        n_terms = _SLAB + X.shape[1] / _SLAB + 4
        drift = n_terms * ROUNDOFF * math.sqrt(rank)
        # The rest comes from a difference of squares, and is lengthened to cover its error.
        self._padding = 2 * drift + (n_terms + rank) * ROUNDOFF
        # Scores then err by 4 * (padding + drift) * (|x|^2 + |c|^2), and that sum of squares is
        # below 3 * (|x|^2 + |x - c|^2).
        slack = _scoring_slack(rank + 1) + 12 * (self._padding + drift)
        source = frozen(self.points(X))
        self.packing = Packing(source, np.zeros(source.shape[1], X.dtype), 1.0, frame.scale, slack)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return rows or nodes as points, in their own precision."""
        n_features, rank = self._axes.shape
        out = np.empty((len(rows), rank + 1), rows.dtype)
        chunk_size = max(32, _CHUNK_VALUES // n_features)

        def task(start: int, stop: int) -> None:
            for first in range(start * chunk_size, stop * chunk_size, chunk_size):
                chunk = self._frame.points(rows[first : first + chunk_size])
                chunk = chunk.astype(np.float32, copy=False)
                lead, squared = np.zeros((len(chunk), rank), np.float32), np.zeros(len(chunk))
                for at in range(0, n_features, _SLAB):
                    slab = chunk[:, at : at + _SLAB]
                    lead += slab @ self._axes[at : at + _SLAB]
                    squared += np.vecdot(slab, slab)
                rest = squared * (1 + self._padding) - np.square(lead, dtype=np.float64).sum(axis=1)
                out[first : first + chunk_size, :rank] = lead
                out[first : first + chunk_size, rank] = np.sqrt(np.maximum(rest, 0))

        n_chunks = -(-len(rows) // chunk_size)
        self._workers.run(task, n_chunks, chunk_size * n_features * (0.5 + 0.03 * rank))
        return out
