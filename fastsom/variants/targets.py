"""The labels and outputs that a map is to predict, some of which may be unknown."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastsom.data.checks import as_numbers, check_values
from fastsom.data.labels import as_labels, encode
from fastsom.parallel import Workers
from fastsom.search.csr import membership
from fastsom.search.searcher import as_dense

_NODE_VOTE = 0.5  # of a row: enough to break a tie, and too little to overturn a majority
_BLOCK_VALUES = 2**18


class Targets(NamedTuple):
    """Each row's targets. Classes are a sparse one-hot table, since there may be thousands."""

    values: Any  # (n_rows, n_targets), with 0 where unknown
    is_known: np.ndarray  # the same shape, or one column for all targets

    def mean(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the known targets."""
        if not (masses := weights @ self.is_known).all():
            raise ValueError(
                "y, or a column of it, is missing (NaN or None) in every row that counts. "
                "Label some rows, or use SOM."
            )
        return weights @ self.values / masses

    def beside(self, X: Any, guesses: np.ndarray, choices: np.ndarray) -> Any:
        """Return `X` and then the targets. A row takes unknown ones from ``guesses[choice]``."""

        def filled(part: slice) -> np.ndarray:
            values = np.where(
                self.is_known[part], as_dense(self.values[part]), guesses[choices[part]]
            )
            return values.astype(X.dtype, copy=False)

        (n_rows, width), n_targets = X.shape, guesses.shape[1]
        parts = gen_batches(n_rows, max(1, _BLOCK_VALUES // n_targets))
        if sparse.issparse(X):
            layer = sparse.vstack([sparse.csr_array(filled(part)) for part in parts])
            return sparse.hstack([X, layer], format="csr")
        both = np.empty((n_rows, width + n_targets), X.dtype)
        for part in parts:
            both[part, :width], both[part, width:] = X[part], filled(part)
        return both

    def tally(self, winners: np.ndarray, weights: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return each node's mean of its rows' targets and its `own`, then the mean of all rows."""
        members = membership(winners, weights, len(own)).T
        sums, masses = as_dense(members @ self.values), members @ self.is_known
        vote = _NODE_VOTE * min(1.0, weights[weights > 0].min())
        own = own.clip(*self._range(weights > 0))  # an initial codebook may overshoot
        return np.vstack([(sums + vote * own) / (masses + vote), sums.sum(0) / masses.sum(0)])

    def _range(self, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest known value of each target."""
        if sparse.issparse(self.values):
            known = self.values[is_counted & self.is_known[:, 0]]
            return known.min(axis=0).toarray(), known.max(axis=0).toarray()
        known = np.where(self.is_known, self.values, np.nan)[is_counted]
        return np.nanmin(known, axis=0), np.nanmax(known, axis=0)


def check_labels(y: Any, unlabeled: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and each row's place among them, or -1 if it has no label."""
    _require(y)
    classes, codes = encode(column_or_1d(as_labels(y), warn=True), unlabeled)
    if len(classes) == 0:
        raise ValueError("y is missing (NaN or None) in every row. Label some rows, or use SOM.")
    if classes.dtype.kind in "fc":
        labels = classes[codes[codes >= 0]]
        check_values(labels.real.astype(np.float64)[:, None], "y", Workers(1))
        check_classification_targets(labels)  # refuses measurements
    return classes, codes


def check_outputs(y: Any) -> np.ndarray:
    """Return numeric targets as float64, with NaN where they are unknown."""
    _require(y)
    options = {"dtype": np.float64, "order": "C", "ensure_all_finite": False, "input_name": "y"}
    outputs = check_array(as_numbers(y, "y"), ensure_2d=False, **options)
    check_values(outputs.reshape(len(outputs), -1), "y", Workers(1), allow_nan=True)
    return outputs


def _require(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
