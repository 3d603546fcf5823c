"""Rows in memory: one block, whose searcher lasts as long as the source."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastsom.data.source import Entry, IndexedSource, Result, without_blank
from fastsom.search import Hints, Searcher
from fastsom.search.searcher import Matches, Part, Totals


@dataclass(eq=False)
class MemorySource(IndexedSource):
    """A checked array or CSR array. See `Source` for the methods."""

    has_nan: bool = field(default=False, kw_only=True)

    @classmethod
    def around(cls, searcher: Searcher, weights: np.ndarray | None) -> Self:
        """Return the rows of a searcher that exists already, with these weights."""
        values, workers, has_gaps = searcher.values, searcher.workers, searcher.has_gaps
        return cls(values, weights, workers, lambda *_: searcher, has_nan=has_gaps)

    @cached_property
    def searcher(self) -> Searcher:
        """The searcher of all rows."""
        hints = Hints.blank(len(self)) if self.is_repeated else None
        return self.opener(self.values, self.workers, self.has_nan, hints)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The weights as tasks get them."""
        weights = without_blank(self.given_weights, self.blank, len(self))
        return None if weights is None or (weights == 1).all() else weights

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def has_gaps(self) -> bool:
        return self.has_nan

    @property
    def blank(self) -> np.ndarray:
        return self.searcher.blank

    @property
    def full_batch(self) -> np.ndarray | None:
        """The active rows if they are at most half of all, since the others need no search."""
        return self.active if 2 * self.n_active <= len(self) else None

    def reduce(self, task: Callable[..., Result], combine: Any, *columns: np.ndarray) -> Result:
        return task(self.searcher, self.weights, *columns)

    def map_several(self, task: Callable[[Searcher], Sequence], entries: Sequence[Entry]) -> Any:
        return task(self.searcher)

    def map_values(self, task: Callable[[Searcher], Any]) -> Any:
        return task(self.searcher)

    def take(self, rows: np.ndarray) -> Any:
        return self.searcher.take(rows)

    def parts(self, rows: np.ndarray) -> Iterator[Part]:
        yield Part(self.searcher, self.weights, rows)

    def totals(
        self, codebook: np.ndarray, rows: np.ndarray | None, matches: Matches | None
    ) -> Totals:
        return self.searcher.totals(codebook, self.weights, rows, matches)
