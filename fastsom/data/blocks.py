"""What files and Dask share: blocks that are checked as they are read."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from fastsom.data.checks import check_rows
from fastsom.data.source import stack
from fastsom.parallel import Workers
from fastsom.search.searcher import as_dense


class Layout(NamedTuple):
    """The width and the precision of all blocks."""

    n_features: int
    dtype: np.dtype

    @classmethod
    def of(cls, estimator: BaseEstimator, example: Any, reset: bool) -> Self:
        """Have the estimator record or compare the columns of some `example` rows."""
        example = check_rows(estimator, example, Workers(1), reset)[0]
        return cls(example.shape[1], example.dtype)

    def check(self, block: Any, first_row: int = 0) -> tuple[Any, bool]:
        """Return `check_rows` of one block, on one thread."""
        values, has_gaps = check_rows(BaseEstimator(), block, Workers(1), True, first_row)
        if values.shape[1] != self.n_features:
            raise ValueError(
                f"There are {values.shape[1]} columns, but X claims {self.n_features}."
            )
        if values.dtype.itemsize > self.dtype.itemsize:
            raise ValueError(f"The values need {values.dtype}, but X claims {self.dtype}.")
        return values.astype(self.dtype, copy=False), has_gaps


def by_block(numbers: np.ndarray, pick: Callable[[dict[int, np.ndarray]], Iterable[Any]]) -> Any:
    """Return a row for each of the blocks' `numbers`, reading each block once.

    `pick` gets the positions in `numbers` by ascending block, and returns each block's rows.
    """
    order = np.argsort(numbers, kind="stable")
    distinct, firsts = np.unique(numbers[order], return_index=True)
    members = dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True))
    parts = iter(pick(members))
    if sparse.issparse(first := next(parts)):
        return stack([first, *parts])[np.argsort(order)]
    out = np.empty((len(numbers), first.shape[1]), first.dtype)  # a large sample is held only once
    for places, part in zip(members.values(), chain([first], parts), strict=True):
        out[places] = as_dense(part)
    return out
