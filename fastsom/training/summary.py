"""What the initial codebook and the automatic settings know about the data."""

import operator
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.utils.extmath import safe_sparse_dot

from fastsom.data import MemorySource, Source
from fastsom.data.samples import Request, active_rows, even_samples
from fastsom.parallel import serial_blas
from fastsom.search import Metric, Searcher
from fastsom.search.frame import spaced_rows
from fastsom.search.metric import ONE_HOT_REMEDY
from fastsom.search.pca import less_mean, principal_axes
from fastsom.search.searcher import NO_ROWS, as_dense

_SAMPLE_VALUES = 2**19
_PAIRED_ROWS = 512
_SAMPLE_ROWS = (2048, 8192)  # least and most


class Summary:
    """Statistics of weighted rows, from a sample if they are many. Gaps count as the mean.

    A weight of 2 gives the same statistics as the row given twice, and 0 as the row left out.
    `pool_size` is from `fastsom.training.sampling`.
    """

    def __init__(self, source: Source, size: int | None = None, pool_size: int = 0) -> None:
        self._size, self.pool_size = size or _sample_size(source.n_features), pool_size
        self.source, self.n_features, self.n_samples = source, source.n_features, source.n_samples
        self.n_active, self.total_weight = source.n_active, source.total_weight

    def of(self, source: Source) -> "Summary":
        """Return a summary of other rows, with the same sizes."""
        return Summary(source, self._size, self.pool_size)

    @property
    def is_sampled(self) -> bool:
        """Whether the `sample` is less than all rows with their own weights."""
        return self.n_samples > self._size

    @property
    def sample(self) -> Any:
        """Evenly spread rows, or all active ones if they are few."""
        return self._drawn[0].values

    @property
    def sample_weights(self) -> np.ndarray | None:
        """The weights of the `sample`, or None if they are equal."""
        return self._drawn[0].given_weights

    def as_source(self) -> MemorySource:
        """Return the sample as a source of its own."""
        return self._drawn[0]

    @cached_property
    def pool(self) -> MemorySource:
        """A second sample, of `pool_size` rows, which is searched as the source is."""
        source = self.source
        if not isinstance(source, MemorySource):
            drawn = self._drawn[1]
        elif self.n_samples > self.pool_size:
            (drawn,) = even_samples(source, Request(self.pool_size, merges=True))
        else:
            return source
        return drawn.searched_by(source.opener, is_repeated=True)

    @cached_property
    def _drawn(self) -> list[MemorySource]:
        """The sample, and if reading takes a pass over the data, the pool from the same pass."""
        requests = [Request(self._size)]
        if self.pool_size and not isinstance(self.source, MemorySource):
            requests.append(Request(self.pool_size, merges=True))
        return even_samples(self.source, *requests)

    def fit_metric(self, metric: Metric) -> Metric:
        """Return the metric with any scale that it takes from data. Refuse data it cannot see."""
        is_suspect = metric.is_binary and self.n_active > 1 and self.sample.min() == 1
        if is_suspect and self.box()[0].min() == 1:
            raise ValueError(
                f"metric={metric.name!r} reads 0.5 or more as yes, so every value of X is a yes "
                f"and all rows are equal. {ONE_HOT_REMEDY}"
            )
        if metric.missing_param:
            with serial_blas():
                return metric.with_scale_of(self.filled(self.sample), self.sample_weights)
        return metric

    def box(self) -> np.ndarray:
        """Return the least and the greatest value of each feature, over all active rows."""
        return self.source.reduce(_box, _joined_boxes)

    def means_of_all(self) -> np.ndarray:
        """Return the weighted means of all rows and of their magnitudes, with gaps as zeros."""
        return self.source.reduce(_sums, np.add) / self.total_weight

    def distinct_rows(self, axis: np.ndarray) -> np.ndarray:
        """Return the first of each set of equal active rows, told apart along a random `axis`."""
        fill = self.mean if self.source.has_gaps else None
        blocks = self.source.reduce(partial(_distinct_keys, axis, fill), operator.add)
        sizes, own, keys = zip(*blocks, strict=True)
        rows = np.concatenate(list(map(np.add, np.cumsum([0, *sizes[:-1]]), own)))
        return rows[_first_places(np.concatenate(keys))]

    @cached_property
    def n_distinct(self) -> int:
        """The number of distinct rows in the sample."""
        axis = np.random.default_rng(0).standard_normal(self.n_features)
        return len(np.unique(row_keys(self.sample, axis)))

    def filled(self, rows: Any) -> np.ndarray:
        """Return a few rows as a dense array without gaps."""
        if sparse.issparse(rows):
            return rows.toarray()
        return np.where(np.isnan(rows), self.mean, rows) if self.source.has_gaps else rows

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean row. A column that has no value is refused."""
        if (is_empty := np.isnan(self.observed_mean)).any():
            raise ValueError(
                f"Column {is_empty.argmax()} of X is NaN in every row that counts. Drop the column."
            )
        return self.observed_mean

    @cached_property
    def observed_mean(self) -> np.ndarray:
        """The mean row, with NaN for a column that has no value."""
        if sparse.issparse(self.sample):
            return self._shares @ self.sample
        average = partial(np.einsum, "i,ij->j", self._shares)  # which wakes no BLAS threads
        if not self.source.has_gaps:
            return average(self.sample)
        observed = average(~np.isnan(self.sample))
        mean = average(np.nan_to_num(self.sample)) / np.where(observed > 0, observed, 1)
        if len(rare := np.flatnonzero(observed == 0)):  # too rare for the sample
            sums, counts = self.source.reduce(partial(_observed_sums, rare), np.add)
            mean[rare] = sums / np.where(counts > 0, counts, np.nan)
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
        return self.sample_weights / self.sample_weights.sum()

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
        return principal_axes(balanced, 2, self.source.workers)

    @property
    def axis_spreads(self) -> np.ndarray:
        """The standard deviation along each of `axes`."""
        return np.sqrt(self._shares @ (self.centred @ self.axes) ** 2)

    @property
    def n_dimensions(self) -> float:
        """The participation ratio: the count of equal, independent features that X is like."""
        count = round(self.as_source().n_samples)
        shares = (spaced_rows(np.arange(count), _PAIRED_ROWS) + 0.5) / count
        rows = self.as_source().sample(shares).astype(np.float64)
        rows = rows if sparse.issparse(rows) else self.filled(rows) - self.mean
        rows = rows / (abs(rows).max() or 1)
        products = safe_sparse_dot(rows, rows.T, dense_output=True)
        products -= products.mean(axis=0)
        products -= products.mean(axis=1)[:, None]
        variance = products.diagonal().mean()
        np.fill_diagonal(products, 0)
        return float(variance**2 / max(np.vdot(products, products) / products.size, 1e-300))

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
    # BLAS could round equal rows differently, depending on where they stand.
    return rows @ axis if sparse.issparse(rows) else np.einsum("ij,j", np.nan_to_num(rows), axis)


def _sample_size(n_features: int) -> int:
    return int(np.clip(_SAMPLE_VALUES // n_features, *_SAMPLE_ROWS))


def _in_parts(block: Searcher, weights: np.ndarray | None) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield the active rows and their values, a few at a time, as taking may make them dense."""
    active = np.arange(len(block)) if weights is None else np.flatnonzero(weights)
    size = _sample_size(block.n_features)
    for first in range(0, len(active), size):
        yield active[first : first + size], block.take(active[first : first + size])


def _sums(block: Searcher, weights: np.ndarray | None) -> np.ndarray:
    sums = np.zeros((2, block.n_features))
    for members, part in _in_parts(block, weights):
        own = np.ones(len(members)) if weights is None else weights[members]
        part = np.nan_to_num(part) if block.has_gaps else part
        sums += own @ part, own @ abs(part)
    return sums


def _box(block: Searcher, weights: np.ndarray | None) -> np.ndarray:
    low, high = np.full((2, block.n_features), np.nan)
    for _, part in _in_parts(block, weights):
        if sparse.issparse(part):
            part = np.vstack([part.min(axis=0).toarray(), part.max(axis=0).toarray()])
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))
    return np.array([low, high])


def _joined_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])


def _observed_sums(features: np.ndarray, block: Searcher, weights: np.ndarray | None) -> np.ndarray:
    """Return the sum and the number of the values that each of `features` has."""
    values = active_rows(block, weights)[:, features]
    columns = np.ascontiguousarray(as_dense(values).T)
    return np.array([np.nansum(columns, axis=1, dtype=np.float64), (~np.isnan(columns)).sum(1)])


def _distinct_keys(
    axis: np.ndarray, fill: np.ndarray | None, block: Searcher, weights: np.ndarray | None
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Return the block's size, the first of each set of its equal active rows, and their keys."""
    rows, keys = [NO_ROWS], [np.empty(0)]
    for members, part in _in_parts(block, weights):
        has_gaps = fill is not None and block.has_gaps
        rows.append(members)
        keys.append(row_keys(np.where(np.isnan(part), fill, part) if has_gaps else part, axis))
    firsts = _first_places(all_keys := np.concatenate(keys))
    return [(len(block), np.concatenate(rows)[firsts], all_keys[firsts])]


def _first_places(keys: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(keys, return_index=True)[1])
