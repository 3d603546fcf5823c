"""The coordinates in which the search scores: centred and scaled."""

import math

import numpy as np

from fastsom.kernels.distance import CHEBYSHEV, EUCLIDEAN, MANHATTAN, TANIMOTO
from fastsom.kernels.jit import frozen
from fastsom.kernels.layout import Packing
from fastsom.kernels.tree import to_points

ROUNDOFF = 2.0**-24  # of float32
_CENTRE_ROWS = 63


def spaced_rows(X: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` rows, spread evenly."""
    return X[:: -(-X.shape[0] // count)]


def median_row(X: np.ndarray) -> np.ndarray:
    """Return each feature's median over a few rows, or 0 where those have only NaN."""
    sample = np.sort(spaced_rows(X, _CENTRE_ROWS), axis=0)  # NaN comes last
    middles = np.count_nonzero(~np.isnan(sample), axis=0) // 2
    return np.nan_to_num(sample[middles, np.arange(X.shape[1])])


def scoring_slack(width: int) -> float:
    """Return the slack of `fastsom.kernels.search` for float32 points of this width."""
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
        return Packing(rows, self.centre, self.scale, self.unit, scoring_slack(rows.shape[1]))

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return rows or nodes as float32 points."""
        points = np.empty(rows.shape, np.float32)
        to_points(frozen(rows), self.centre, self.scale, points)
        return points
