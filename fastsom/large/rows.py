"""What rows in a file and rows on Dask share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.blocks import BlockRows
from fastsom.validation import NO_USABLE_ROW, check_rows


class Layout(NamedTuple):
    """The width and the precision of all blocks."""

    n_features: int
    dtype: np.dtype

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


class LargeRows(BlockRows):
    """Rows that are not in this process's memory. Each block is checked as it is read.

    `example` has the columns and types of `X`, which the `estimator` records or compares.
    If `is_repeated`, each row's last winner is kept as a hint for its next search.
    """

    is_held = False

    def __init__(
        self,
        estimator: BaseEstimator,
        X: Any,
        example: Any,
        metric: Metric,
        workers: Workers,
        reset: bool,
    ) -> None:
        example = check_rows(estimator, example, workers, reset=reset)[0]
        self.values, self.metric, self.workers = X, metric, workers
        self.n_features, self.dtype = self._layout = Layout(example.shape[1], example.dtype)

    def _load(self, values: Any, metric: Metric) -> Rows:
        has_gaps = isinstance(values, np.ndarray) and bool(np.isnan(values.min()))
        return make_rows(values, metric, self.workers, has_gaps)

    def check_training(self, algorithm: str, batch_size: int | None, weights: Any) -> None:
        """Refuse a fit that cannot run on these rows."""
        if self.count(weights) == 0:
            raise ValueError(NO_USABLE_ROW)

    @abstractmethod
    def weigh(self, sample_weight: Any) -> np.ndarray | None:
        """Check the rows' weights, and return those that the rows do not keep themselves."""

    @abstractmethod
    def per_value(self, task: Callable[[Rows], Any]) -> Any:
        """Return `per_row` of a result that is as large as the rows, and so not in memory."""

    @abstractmethod
    def labels_and_hits(
        self, codebook: np.ndarray, weights: np.ndarray | None
    ) -> tuple[Any, np.ndarray]:
        """Return each row's winner, and the weight that each node wins."""


class LazyLabels:
    """Shows as `labels_` a lazy array, which is kept under `KEY` so that it is never saved."""

    KEY = "_lazy_labels"

    @classmethod
    def state(cls, labels: Any) -> dict[str, Any]:
        """Return the attribute that holds `labels`, lazy or not."""
        return {"labels_" if isinstance(labels, np.ndarray) else cls.KEY: labels}

    def __get__(self, som: Any, owner: type) -> Any:
        if som is None or self.KEY not in vars(som):
            raise AttributeError(f"{owner.__name__!r} object has no attribute 'labels_'")
        return vars(som)[self.KEY]
