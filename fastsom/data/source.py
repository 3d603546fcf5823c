"""Where rows live. A source hands them out as searchers, and knows nothing of their metric."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastsom.data.checks import NO_USABLE_ROW
from fastsom.parallel import Workers
from fastsom.search import EUCLIDEAN, Hints, Searcher, search_rows
from fastsom.search.lookups import count_hits
from fastsom.search.searcher import Matches, Part, Totals, as_dense, weighted_sum

# From a block's checked values, the threads, whether there are gaps, and any hints.
Opener = Callable[[Any, Workers, bool, Hints | None], Searcher]
Result = TypeVar("Result")

AS_GIVEN: Opener = partial(search_rows, EUCLIDEAN)  # its searchers leave the values as they are


class Entry(NamedTuple):
    """What a task returns for each row."""

    dtype: DTypeLike
    shape: tuple[int, ...] = ()


@dataclass(eq=False)
class Source(ABC):
    """Weighted rows in one or many blocks, each of which `opener` turns into a searcher.

    A task gets a block's weights as an array that is 0 for its blank rows, or as None if each is 1.
    If `is_repeated`, each row's last BMU is kept as a hint for its next search.
    """

    values: Any
    given_weights: Any
    workers: Workers
    opener: Opener = AS_GIVEN
    _: KW_ONLY
    is_repeated: bool = False

    def searched_by(self, opener: Opener, is_repeated: bool = False) -> Self:
        """Return the same rows with other searchers."""
        return replace(self, opener=opener, is_repeated=is_repeated)

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.values.shape[1]

    @property
    @abstractmethod
    def dtype(self) -> np.dtype:
        """float32 or float64."""

    @property
    def is_sparse(self) -> bool:
        """Whether the blocks are sparse."""
        return sparse.issparse(self.values)

    @property
    @abstractmethod
    def has_gaps(self) -> bool:
        """Whether any value is NaN."""

    @property
    @abstractmethod
    def n_active(self) -> int:
        """The number of rows that have weight and are not blank."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """The weight of the active rows."""

    @property
    def n_samples(self) -> float:
        """The data's size: weights above 1 are repeats, and those below make it no less."""
        return max(self.total_weight, self.n_active)

    @abstractmethod
    def reduce(
        self,
        task: Callable[..., Result],
        combine: Callable[..., Any],
        *columns: np.ndarray,
    ) -> Result:
        """Combine ``task(searcher, weights, *columns)`` of neighbouring blocks.

        Each of `columns` has an entry for each row, and a task gets its own block's part.
        """

    def map(self, task: Callable[[Searcher], np.ndarray], entry: Entry) -> Any:
        """Return ``task(searcher)`` of all blocks, one below the other. On Dask it is lazy."""
        return self.map_several(partial(as_only_result, task), [entry])[0]

    @abstractmethod
    def map_several(
        self, task: Callable[[Searcher], Sequence], entries: Sequence[Entry]
    ) -> Sequence[Any]:
        """Like `map`, for a task that returns several arrays."""

    @abstractmethod
    def map_values(self, task: Callable[[Searcher], Any]) -> Any:
        """Like `map`, for a result like the rows themselves, which may not fit into memory."""

    @abstractmethod
    def sample(self, shares: np.ndarray) -> Any:
        """`take` the rows at the given shares, from 0 up to 1, of the way through all weight."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """Return `Searcher.take` of some rows."""

    @abstractmethod
    def labels_and_hits(
        self, find_bmus: Callable[[Searcher], np.ndarray], n_nodes: int
    ) -> tuple[Any, np.ndarray]:
        """Return each row's BMU, and the weight that each node wins."""

    @abstractmethod
    def keeping(self, is_kept: Callable[[Searcher], np.ndarray]) -> Self:
        """Return the same rows with no weight on those not kept. The task sees them as given."""

    @abstractmethod
    def in_any_order(self, setting: str) -> "IndexedSource":
        """Return this source if its rows can be read in any order, or refuse the `setting`."""

    @property
    def full_batch(self) -> np.ndarray | None:
        """The rows to pass to `totals` for all that have weight."""
        return None

    def totals(
        self, codebook: np.ndarray, rows: np.ndarray | None, matches: Matches | None
    ) -> Totals:
        """Return `Searcher.totals` of some `rows`, or of all rows with or without `matches`."""
        assert rows is None, "only an IndexedSource can pick rows"
        return self.reduce(partial(_block_totals, codebook), operator.add, *matches or ())


class IndexedSource(Source):
    """Rows that can be read in any order. Their weights are an array in memory, or None."""

    @property
    @abstractmethod
    def blank(self) -> np.ndarray:
        """The rows that have no BMU."""

    @abstractmethod
    def parts(self, rows: np.ndarray) -> Iterator[Part]:
        """Yield active `rows` in their order."""

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def active(self) -> np.ndarray:
        """The rows that have weight and are not blank."""
        rows = np.delete(np.arange(len(self), dtype=np.int32), self.blank)
        return rows if self.given_weights is None else rows[self.given_weights[rows] > 0]

    @cached_property
    def n_active(self) -> int:
        """See `Source`."""
        if self.given_weights is None:
            return len(self) - len(self.blank)
        return int(np.count_nonzero(without_blank(self.given_weights, self.blank, len(self))))

    @cached_property
    def total_weight(self) -> float:
        """See `Source`."""
        if self.given_weights is None:
            return float(self.n_active)
        return float(np.sum(without_blank(self.given_weights, self.blank, len(self))))

    def sample(self, shares: np.ndarray) -> Any:
        """See `Source.sample`."""
        if self.given_weights is not None:
            ends = np.cumsum(without_blank(self.given_weights, self.blank, len(self)))
            return self.take(places_at(shares, ends))
        ranks = np.minimum(shares * self.n_active, self.n_active - 1).astype(np.intp)
        ranks_of_blank = self.blank - np.arange(len(self.blank))
        return self.take(ranks + np.searchsorted(ranks_of_blank, ranks, side="right"))

    def labels_and_hits(
        self, find_bmus: Callable[[Searcher], np.ndarray], n_nodes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Source.labels_and_hits`."""
        labels = self.map(find_bmus, Entry(np.int32))
        return labels, count_hits(labels, self.given_weights, n_nodes)

    def keeping(self, is_kept: Callable[[Searcher], np.ndarray]) -> Self:
        """See `Source.keeping`."""
        weights = self.searched_by(AS_GIVEN).map(is_kept, Entry(bool)) * 1.0
        given = self.given_weights
        return replace(self, given_weights=weights if given is None else weights * given)

    def in_any_order(self, setting: str) -> Self:
        """See `Source.in_any_order`."""
        return self

    def shuffled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` random orders of the active rows, one below the other."""
        orders = np.tile(self.active.astype(np.intp), (count, 1))  # intp shuffles fastest
        return rng.permuted(orders, axis=1, out=orders).astype(np.int32)

    def totals(
        self, codebook: np.ndarray, rows: np.ndarray | None, matches: Matches | None
    ) -> Totals:
        """See `Source.totals`."""
        if rows is None:
            return super().totals(codebook, rows, matches)
        each = (it.searcher.totals(codebook, it.weights, it.rows) for it in self.parts(rows))
        return reduce(operator.add, each)


def without_blank(weights: np.ndarray | None, blank: np.ndarray, n_rows: int) -> Any:
    """Return the weights, or None for ones, with zero for the `blank` rows."""
    if len(blank) == 0:
        return weights
    weights = np.ones(n_rows) if weights is None else weights.copy()
    weights[blank] = 0
    return weights


def places_at(shares: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return which entries hold the given shares of a whole, from their cumulative sums."""
    marks = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
    return np.searchsorted(ends, marks, side="right")


def stack(parts: Sequence[Any]) -> Any:
    """Put arrays of rows one below the other. The result is sparse if all are."""
    if len(parts) == 1:
        return parts[0]
    if all(map(sparse.issparse, parts)):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(list(map(as_dense, parts)))


def mean_over(measure: Callable[[Searcher], np.ndarray], source: Source) -> float:
    """Return the weighted mean of a `measure` of each row."""

    def task(searcher: Searcher, weights: np.ndarray | None) -> np.ndarray:
        weight = len(searcher) if weights is None else weights.sum()
        return np.array([weighted_sum(measure(searcher), weights), weight])

    total, weight = source.reduce(task, np.add)
    if weight == 0:
        raise ValueError(NO_USABLE_ROW)
    return float(total / weight)


def as_only_result(task: Callable[[Searcher], Any], searcher: Searcher) -> list:
    """Return a task's one array as `Source.map_several` takes it."""
    return [task(searcher)]


def _block_totals(
    codebook: np.ndarray, searcher: Searcher, weights: np.ndarray | None, *matches: np.ndarray
) -> Totals:
    return searcher.totals(codebook, weights, None, Matches(*matches) if matches else None)
