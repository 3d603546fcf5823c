"""A hash of weighted rows that does not depend on where they live or how they are cut up."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from fastsom.data.source import AS_GIVEN, Source
from fastsom.search import Searcher

_ODD = 0x9E3779B97F4A7C15  # an odd multiplier with well-mixed bits
_WORD = 2**64
_CHUNK_VALUES = 2**16


class _Hash(NamedTuple):
    """The sum of each row's own hash times a power of `_ODD` by its place, modulo 2^64."""

    value: int
    n_rows: int

    def then(self, other: "_Hash") -> "_Hash":
        """Return the hash of these rows followed by the others."""
        value = self.value + other.value * pow(_ODD, self.n_rows, _WORD)
        return _Hash(value % _WORD, self.n_rows + other.n_rows)


def fingerprint(source: Source) -> str:
    """Return a text that changes with any value or weight, and with the order of rows."""
    return f"{source.searched_by(AS_GIVEN).reduce(_hash_block, _Hash.then).value:016x}"


def _hash_block(block: Searcher, weights: np.ndarray | None) -> _Hash:
    total, size = _Hash(0, 0), max(1, _CHUNK_VALUES * len(block) // max(block.values.size, 1))
    salts = _powers(block.n_features + 1)
    for part in gen_batches(len(block), size):
        X = block.values[part]
        if sparse.issparse(X):
            cells = np.cumsum(np.append(np.uint64(0), _mixed(_bits(X.data) * salts[X.indices])))
            keys = np.diff(cells[X.indptr])
        else:
            keys = _mixed(_bits(X) * salts[:-1]).sum(axis=1)
        own = np.ones(len(keys)) if weights is None else weights[part]
        keys = _mixed(keys + _bits(own) * salts[-1])
        total = total.then(_Hash(int((keys * _powers(len(keys))).sum()), len(keys)))
    return total


def _bits(values: Any) -> np.ndarray:
    """Return a word for each value, which is 0 for a zero, so that sparse rows equal dense ones."""
    # Adding zero turns -0.0 into 0.0. NaN has many forms, and infinity never gets here.
    words = np.fmin(np.add(values, 0.0, dtype=np.float64), np.inf).view(np.uint64)
    return words ^ words >> np.uint64(32)


def _mixed(words: np.ndarray) -> np.ndarray:
    words = (words ^ words >> np.uint64(29)) * np.uint64(_ODD)
    return words ^ words >> np.uint64(32)


def _powers(count: int) -> np.ndarray:
    """Return `_ODD` to the powers from 1 to `count`, modulo 2^64."""
    return np.cumprod(np.full(count, _ODD, np.uint64))
