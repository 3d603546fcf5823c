"""The coordinates in which the search scores: centred, scaled, and for wide data sketched."""

import math

import numpy as np

from fastsom.kernels.distance import CHEBYSHEV, EUCLIDEAN, MANHATTAN, TANIMOTO
from fastsom.kernels.jit import frozen
from fastsom.kernels.layout import Packing
from fastsom.kernels.tree import to_points
from fastsom.parallel import Workers
from fastsom.search.pca import principal_axes

ROUNDOFF = 2.0**-24  # of float32
_CENTRE_ROWS = 63
_SLAB = 128  # features projected at once: the error bound grows with this, not with the width
_CHUNK_VALUES = 2**17  # rows are sketched in chunks that fit the cache


def spaced_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` rows, spread evenly."""
    return X[:: -(-X.shape[0] // count)]


def median_row(X: np.ndarray) -> np.ndarray:
    """Return each feature's median over a few rows, or 0 where those have only NaN."""
    sample = np.sort(spaced_rows(X, _CENTRE_ROWS), axis=0)  # NaN comes last
    middles = np.count_nonzero(~np.isnan(sample), axis=0) // 2
    return np.nan_to_num(sample[middles, np.arange(X.shape[1])])


def _scoring_slack(width: int) -> float:
    # A score's rounding errors add up to (2 * width + 8) * ROUNDOFF * (|x| + |c|)^2 at most,
    # and (|x| + |c|)^2 <= (2|x| + |x - c|)^2 <= 5 * (|x|^2 + |x - c|^2).
    return 5 * (2 * width + 8) * ROUNDOFF


class Frame:
    """Points with all features: centred on a median, and scaled by a power of two to about 1."""

    has_rest = False

    def __init__(self, X: np.ndarray, metric: int | None) -> None:
        self.centre = median_row(X) * (metric != TANIMOTO)
        deviations = np.abs(spaced_rows(X, _CENTRE_ROWS).astype(np.float64) - self.centre)
        deviations = deviations[deviations > 0]
        middle = len(deviations) // 2
        spread = np.partition(deviations, middle)[middle] if len(deviations) else 1.0
        # A float32 difference that overflows must still land beyond FAR when scaled.
        least, most = (-60, 100) if X.dtype == np.float32 else (-500, 400)
        self.scale = 2.0 ** min(max(-math.frexp(spread)[1], least), most)
        power = {MANHATTAN: 1, CHEBYSHEV: 1, TANIMOTO: 0}.get(metric or EUCLIDEAN, 2)
        self.unit = self.scale**power

    def pack(self, rows: np.ndarray) -> Packing:
        """Describe `rows` for the search kernel, which turns them into points as it goes."""
        return Packing(rows, self.centre, self.scale, self.unit, _scoring_slack(rows.shape[1]))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return rows or nodes as float32 points."""
        return self.points_and_norms(rows)[0]

    def points_and_norms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows or nodes as float32 points, and their squared norms."""
        points, norms = np.empty(rows.shape, np.float32), np.empty(len(rows))
        to_points(frozen(rows), self.centre, self.scale, points, norms)
        return points, norms


class Sketch:
    """Points with `rank` principal coordinates and then the length of the rest.

    Distances between sketches are lower bounds of those between the rows.
    """

    has_rest = True

    def __init__(self, frame: Frame, like: np.ndarray, rank: int, workers: Workers) -> None:
        self._frame, self._workers = frame, workers
        sample, norms = frame.points_and_norms(spaced_rows(like, 48 * rank))
        sample = sample[norms <= 1e4 * np.quantile(norms, 0.9)]  # outliers would use up the axes
        axes = principal_axes(sample, rank, workers, n_rounds=2)
        self._axes = np.ascontiguousarray(axes, np.float32)

        # The leading coordinates are off by at most `drift` times the point's length.
        n_terms = _SLAB + like.shape[1] / _SLAB + 4
        drift = n_terms * ROUNDOFF * math.sqrt(rank)
        # The rest comes from a difference of squares, and is lengthened to cover its error.
        self._padding = drift * (2 + drift) + 16 * ROUNDOFF
        # That adds 2 * padding * (|x|^2 + |c|^2) to a score at most, where the sum of squares is
        # below 3 * (|x|^2 + |x - c|^2). The drift adds 2 * |x - c| * drift * (|x| + |c|).
        self._slack = _scoring_slack(rank + 1) + 6 * self._padding + 5 * drift

    def pack(self, rows: np.ndarray) -> Packing:
        """Sketch `rows` for the search kernel."""
        source = frozen(self.points(rows).astype(rows.dtype, copy=False))
        centre = np.zeros(source.shape[1], rows.dtype)
        return Packing(source, centre, 1.0, self._frame.unit, self._slack)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return rows or nodes as float32 points."""
        n_features, rank = self._axes.shape
        out = np.empty((len(rows), rank + 1), np.float32)

        def task(part: slice) -> None:
            chunk, squared = self._frame.points_and_norms(rows[part])
            lead = chunk[:, :_SLAB] @ self._axes[:_SLAB]
            for at in range(_SLAB, n_features, _SLAB):
                lead += chunk[:, at : at + _SLAB] @ self._axes[at : at + _SLAB]
            rest = squared * (1 + self._padding) - np.einsum("ij,ij->i", lead, lead, dtype=float)
            out[part, :rank], out[part, rank] = lead, np.sqrt(np.maximum(rest, 0))

        size = max(32, _CHUNK_VALUES // n_features)
        self._workers.in_blocks(task, len(rows), size, n_features * (0.5 + 0.03 * rank))
        return out
