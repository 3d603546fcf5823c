"""What the starts and the automatic settings know about the data."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fastsom.principal import principal_axes
from fastsom.rows import Rows

_SAMPLE_VALUES = 2**19
_SAMPLE_ROWS = (2048, 8192)  # least and most


class Summary:
    """Statistics of weighted rows, from a sample if they are many. Gaps count as the mean.

    A weight of 2 gives the same statistics as the row given twice, and 0 as the row left out.
    """

    def __init__(self, rows: Rows, weights: np.ndarray | None) -> None:
        self.rows, self.weights, self.n_features = rows, weights, rows.n_features
        self.n_active = len(rows) if weights is None else int(np.count_nonzero(weights))
        self.total_weight = float(len(rows) if weights is None else weights.sum())
        # Weights below 1 express importance, not repetition, and do not make the data smaller.
        self.n_samples = max(self.total_weight, self.n_active)

        size = int(np.clip(_SAMPLE_VALUES // self.n_features, *_SAMPLE_ROWS))
        self.sample_weights = None
        if self.n_samples > size:
            self.sample = self.rows_at(
                (np.arange(size) + np.random.default_rng(0).random(size)) / size
            )
        else:
            self.sample = self.active_rows()
            self.sample_weights = None if weights is None else weights[weights > 0]

    def rows_at(self, shares: np.ndarray) -> Any:
        """Return the rows at the given shares, from 0 up to 1, of the way through all weight."""
        if self.weights is None:
            return self.rows.take(
                np.minimum(shares * len(self.rows), len(self.rows) - 1).astype(np.intp)
            )
        ends = np.cumsum(self.weights)
        marks = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
        return self.rows.take(np.searchsorted(ends, marks, side="right"))

    def active_rows(self) -> Any:
        """Return all rows that have weight."""
        return self.rows.take(slice(None) if self.weights is None else np.flatnonzero(self.weights))

    def filled(self, rows: Any) -> np.ndarray:
        """Return a few rows as a dense array without gaps."""
        if sparse.issparse(rows):
            return rows.toarray()
        return np.where(np.isnan(rows), self.mean, rows) if self.rows.has_gaps else rows

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean row."""
        if sparse.issparse(self.sample):
            return self._shares @ self.sample
        if not self.rows.has_gaps:
            return np.einsum("i,ij->j", self._shares, self.sample)
        observed = self._shares @ ~np.isnan(self.sample)
        mean = self._shares @ np.nan_to_num(self.sample) / np.where(observed > 0, observed, 1)
        rows = self.active_rows() if not observed.all() else None
        for feature in np.flatnonzero(observed == 0):  # too rare for the sample
            if np.isnan(column := np.asarray(rows)[:, feature]).all():
                raise ValueError(
                    f"Column {feature} of X is NaN in every row that counts. Drop the column."
                )
            mean[feature] = np.nanmean(column, dtype=np.float64)
        return mean

    @cached_property
    def centred(self) -> Any:
        """The sample less its mean: a linear operator if it is sparse."""
        if not sparse.issparse(self.sample):
            return self.filled(self.sample) - self.mean
        ones = aslinearoperator(np.ones((len(self._shares), 1)))
        return aslinearoperator(self.sample.astype(np.float64)) - ones @ aslinearoperator(
            self.mean[None]
        )

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each sample row's share of the weight."""
        if self.sample_weights is None:
            return np.full(self.sample.shape[0], 1 / self.sample.shape[0])
        return self.sample_weights / self.total_weight

    @cached_property
    def spread(self) -> float:
        """The root of the total variance."""
        if not sparse.issparse(self.sample):
            return float(np.sqrt(self._shares @ np.vecdot(self.centred, self.centred)))
        squares = self._shares @ self.sample.astype(np.float64).power(2)
        return float(np.sqrt(np.maximum(squares - self.mean**2, 0).sum()))

    @cached_property
    def axes(self) -> np.ndarray:
        """The two leading principal axes as columns; one if the data has no room for two."""
        balanced = self.centred
        if self.sample_weights is not None:
            scales = sparse.diags_array(np.sqrt(self._shares))
            balanced = (
                aslinearoperator(scales) if sparse.issparse(self.sample) else scales
            ) @ balanced
        return principal_axes(balanced, 2, self.rows.workers)

    @property
    def axis_spreads(self) -> np.ndarray:
        """The standard deviation along each of `axes`."""
        return np.sqrt(self._shares @ (self.centred @ self.axes) ** 2)

    def spans(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 1st and 99th percentile along each axis, or the range where those meet."""
        along = (self.centred @ axes).T
        weights = np.ones(along.shape[1]) if self.sample_weights is None else self.sample_weights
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
