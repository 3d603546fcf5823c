"""What the starts and the automatic settings know about the data."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fastsom.principal import less_mean, principal_axes
from fastsom.rows import Rows
from fastsom.rows.blocks import stack

_SAMPLE_VALUES = 2**19
_SAMPLE_ROWS = (2048, 8192)  # least and most


class Summary:
    """Statistics of weighted rows, from a sample if they are many. Gaps count as the mean.

    A weight of 2 gives the same statistics as the row given twice, and 0 as the row left out.
    """

    def __init__(self, rows: Rows, weights: np.ndarray | None) -> None:
        self.rows, self.weights, self.n_features = rows, weights, rows.n_features
        self.n_active, self.total_weight = rows.count(weights), rows.total_weight(weights)
        self.n_samples = rows.n_samples(weights)

        size = _sample_size(self.n_features)
        self.sample_weights = None
        if self.n_samples > size:
            jitter = np.random.default_rng(0).random(size)
            self.sample = self.rows_at((np.arange(size) + jitter) / size)
        else:
            parts = self._fold(_with_weights, list.__add__)
            self.sample = stack([part for part, _ in parts])
            kept = np.concatenate([part for _, part in parts])
            self.sample_weights = None if weights is None and (kept == 1).all() else kept

    def rows_at(self, shares: np.ndarray) -> Any:
        """Return the rows at the given shares, from 0 up to 1, of the way through all weight."""
        return self.rows.at_shares(shares, self.weights)

    def box(self) -> np.ndarray:
        """Return the least and the greatest value of each feature, over all rows with weight."""
        return self._fold(_box, lambda a, b: np.array([np.fmin(a[0], b[0]), np.fmax(a[1], b[1])]))

    def means_of_all(self) -> np.ndarray:
        """Return the weighted means of all rows and of their magnitudes, with gaps as zeros."""
        return self._fold(_sums, np.add) / self.total_weight

    def distinct(self, count: int) -> np.ndarray:
        """Return the first `count` distinct rows that have weight, dense and without gaps."""
        fill = self.mean if self.rows.has_gaps else 0.0
        return self._fold(
            lambda rows, weights: _distinct(_active(rows, weights), fill, count),
            lambda a, b: _distinct(np.vstack([a, b]), fill, count),
        )

    @property
    def n_distinct(self) -> int:
        """The number of distinct rows in the sample."""
        axis = np.random.default_rng(0).standard_normal(self.n_features)
        return len(np.unique(row_keys(self.sample, axis)))

    def _fold(self, task: Callable[[Rows, Any], Any], combine: Callable[[Any, Any], Any]) -> Any:
        """Return `Rows.fold`, but leave sparse rows in memory as they are."""
        if self.rows.is_held:
            return task(self.rows, self.weights)
        return self.rows.fold(task, combine, self.weights)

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
        if len(rare := np.flatnonzero(observed == 0)):  # too rare for the sample
            sums, counts = self._fold(partial(_observed_sums, rare), np.add)
            if not counts.all():
                raise ValueError(
                    f"Column {rare[counts.argmin()]} of X is NaN in every row that counts. "
                    "Drop the column."
                )
            mean[rare] = sums / counts
        return mean

    @cached_property
    def centred(self) -> Any:
        """The sample less its mean: a linear operator if it is sparse."""
        if not sparse.issparse(self.sample):
            return self.filled(self.sample) - self.mean
        return less_mean(self.sample, self.mean)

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
            scales = aslinearoperator(scales) if sparse.issparse(self.sample) else scales
            balanced = scales @ balanced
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
            places = np.searchsorted(ends, ends[-1] / 100 * np.array([1, 99]))
            low[axis], high[axis] = values[order[places]]
        vanishes = high - low <= 1e-12 * np.ptp(along, axis=1)
        low[vanishes], high[vanishes] = along[vanishes].min(axis=1), along[vanishes].max(axis=1)
        return low, high


def row_keys(rows: Any, axis: np.ndarray) -> np.ndarray:
    """Return a number for each row, which for a random `axis` only equal rows share."""
    # BLAS would round a row by its place.
    return rows @ axis if sparse.issparse(rows) else np.einsum("ij,j", np.nan_to_num(rows), axis)


def _sample_size(n_features: int) -> int:
    return int(np.clip(_SAMPLE_VALUES // n_features, *_SAMPLE_ROWS))


def _active(rows: Rows, weights: np.ndarray | None) -> Any:
    return rows.take(slice(None) if weights is None else np.flatnonzero(weights))


def _with_weights(rows: Rows, weights: np.ndarray | None) -> list[tuple[Any, np.ndarray]]:
    kept = np.ones(len(rows)) if weights is None else weights[weights > 0]
    return [(_active(rows, weights), kept)]


def in_parts(rows: Rows, weights: np.ndarray | None) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield the rows that have weight and their values, in parts: taking may make them dense."""
    active = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    size = _sample_size(rows.n_features)
    for first in range(0, len(active), size):
        yield active[first : first + size], rows.take(active[first : first + size])


def _sums(rows: Rows, weights: np.ndarray | None) -> np.ndarray:
    sums = np.zeros((2, rows.n_features))
    for members, part in in_parts(rows, weights):
        own = np.ones(len(members)) if weights is None else weights[members]
        part = np.nan_to_num(part) if rows.has_gaps else part
        sums += own @ part, own @ abs(part)
    return sums


def _box(rows: Rows, weights: np.ndarray | None) -> np.ndarray:
    low, high = np.full((2, rows.n_features), np.nan)
    for _, part in in_parts(rows, weights):
        if sparse.issparse(part):
            part = np.vstack([part.min(axis=0).toarray(), part.max(axis=0).toarray()])
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))
    return np.array([low, high])


def _observed_sums(features: np.ndarray, rows: Rows, weights: np.ndarray | None) -> np.ndarray:
    """Return the sum and the number of the values that each of `features` has."""
    values = _active(rows, weights)[:, features]
    columns = np.ascontiguousarray((values.toarray() if sparse.issparse(values) else values).T)
    return np.array([np.nansum(columns, axis=1, dtype=np.float64), (~np.isnan(columns)).sum(1)])


def _distinct(values: Any, fill: np.ndarray | float, count: int) -> np.ndarray:
    """Return at most `count` distinct rows, dense and with their gaps filled."""
    found = np.empty((0, values.shape[1]))
    for first in range(0, values.shape[0], size := max(count, _SAMPLE_VALUES // values.shape[1])):
        part = values[first : first + size]
        part = part.toarray() if sparse.issparse(part) else np.where(np.isnan(part), fill, part)
        found = np.vstack([found, part + 0.0])  # -0.0 equals 0.0
        as_bytes = found.view(f"V{found[0].nbytes}").ravel()
        found = found[np.sort(np.unique(as_bytes, return_index=True)[1])[:count]]
        if len(found) == count:
            break
    return found
