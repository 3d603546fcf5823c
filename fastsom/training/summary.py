"""What the starts and the automatic settings know about the data."""

from functools import cached_property

import numpy as np

from fastsom.principal import principal_axes
from fastsom.search import Rows

_SAMPLE_VALUES = 2**19
_SAMPLE_ROWS = (2048, 8192)  # least and most


class Summary:
    """Statistics of weighted rows, from a sample if they are many.

    A weight of 2 gives the same statistics as the row given twice, and 0 as the row left out.
    """

    def __init__(self, rows: Rows, weights: np.ndarray | None) -> None:
        self.values, self.weights, self._workers = rows.values, weights, rows.workers
        self.n_features = rows.values.shape[1]
        self.n_active = len(rows) if weights is None else int(np.count_nonzero(weights))
        self.total_weight = float(len(rows) if weights is None else weights.sum())
        # Weights below 1 express importance, not repetition, and do not make the data smaller.
        self.n_samples = max(self.total_weight, self.n_active)

        size = int(np.clip(_SAMPLE_VALUES // self.n_features, *_SAMPLE_ROWS))
        self.sample_weights = None
        if self.n_samples > size:
            jitter = np.random.default_rng(0).random(size)
            self.sample = self.rows_at((np.arange(size) + jitter) / size)
        elif weights is None:
            self.sample = self.values
        else:
            self.sample, self.sample_weights = self.values[weights > 0], weights[weights > 0]

    def rows_at(self, shares: np.ndarray) -> np.ndarray:
        """Return the rows at the given shares, from 0 up to 1, of the way through all weight."""
        if self.weights is None:
            return self.values[
                np.minimum(shares * len(self.values), len(self.values) - 1).astype(np.intp)
            ]
        ends = self._cumulative_weights
        marks = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
        return self.values[np.searchsorted(ends, marks, side="right")]

    def active_rows(self) -> np.ndarray:
        """Return all rows that have weight."""
        return self.values if self.weights is None else self.values[self.weights > 0]

    @cached_property
    def _cumulative_weights(self) -> np.ndarray:
        return np.cumsum(np.asarray(self.weights))

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean row."""
        return np.einsum("i,ij->j", self._shares, self.sample)

    @cached_property
    def centred(self) -> np.ndarray:
        """The sample less its mean."""
        return self.sample - self.mean

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each sample row's share of the weight."""
        if self.sample_weights is None:
            return np.full(len(self.sample), 1 / len(self.sample))
        return self.sample_weights / self.total_weight

    @cached_property
    def spread(self) -> float:
        """The root of the total variance."""
        return float(np.sqrt(self._shares @ np.vecdot(self.centred, self.centred)))

    @cached_property
    def axes(self) -> np.ndarray:
        """The two leading principal axes as columns; one if the data has no room for two."""
        balanced = self.centred
        if self.sample_weights is not None:
            balanced = balanced * np.sqrt(self._shares)[:, None]
        return principal_axes(balanced, 2, self._workers)

    @property
    def axis_spreads(self) -> np.ndarray:
        """The standard deviation along each of `axes`."""
        return np.sqrt(self._shares @ (self.centred @ self.axes) ** 2)

    def spans(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 1st and 99th percentile along each axis, or the range where those meet."""
        along = (self.centred @ axes).T
        weights = np.ones(len(self.sample)) if self.sample_weights is None else self.sample_weights
        low, high = np.empty((2, len(along)))
        for axis, values in enumerate(along):
            order = np.argsort(values)
            ends = np.cumsum(weights[order])
            low[axis], high[axis] = values[
                order[np.searchsorted(ends, ends[-1] / 100 * np.array([1, 99]))]
            ]
        vanishes = high - low <= 1e-12 * np.ptp(along, axis=1)
        return np.where(vanishes, along.min(axis=1), low), np.where(
            vanishes, along.max(axis=1), high
        )
