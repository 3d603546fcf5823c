"""Labels, with one for each row, node or feature. Some may be missing."""

import itertools
from collections import defaultdict
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastsom.data.checks import with_mask


def is_label(value: Any) -> bool:
    """Return whether a value is neither None, nor NaN, nor pandas' NA."""
    is_itself = value == value
    return value is not None and isinstance(is_itself, bool | np.bool_) and bool(is_itself)


def one_each(values: Any, count: int, name: str, unit: str, dtype: Any = None) -> np.ndarray:
    """Return `values` as a vector, with one entry for each of `count` rows, nodes or features."""
    vector = without_mask(with_mask(values, dtype))
    if vector.shape != (count,):
        raise ValueError(
            f"{name} must have one entry for each of the {count} {unit}, got shape {vector.shape}."
        )
    return vector


def as_labels(labels: Any) -> np.ndarray:
    """Return labels as an array in which the missing ones stay missing."""
    # NumPy would make a NaN in a list of strings a string, and pandas' nullable integers floats.
    is_mixed = isinstance(labels, list | tuple) or hasattr(getattr(labels, "dtype", 0), "na_value")
    return without_mask(with_mask(labels, object if is_mixed else None))


def without_mask(values: np.ndarray) -> np.ndarray:
    """Return a plain array with NaN for the masked entries."""
    if np.ma.is_masked(values):
        values = np.ma.filled(values if values.dtype.kind == "f" else values.astype(object), np.nan)
    return np.asarray(values)


def encode(labels: np.ndarray, unlabeled: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, and each one's index among them, or -1 if it is missing.

    They are sorted if they have an order. Objects that are all numbers become numbers.
    """
    if labels.dtype.kind in "OU":  # hashing is far quicker than sorting these
        numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, labels.tolist()), np.intp, len(labels))
        distinct = np.fromiter(numbers, labels.dtype, len(numbers))
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
    is_given = np.array(
        [is_label(it) and (unlabeled is None or it != unlabeled) for it in distinct]
    )
    given = distinct[kept := np.flatnonzero(is_given)]
    if given.dtype == object and all(isinstance(it, int | float | np.number) for it in given):
        given = np.array(given.tolist())
    try:
        order = np.argsort(given, kind="stable")
    except TypeError:
        order = np.arange(len(given))
    renumbered = np.full(len(distinct), -1)
    renumbered[kept[order]] = np.arange(len(order))
    return given[order], renumbered[codes]


class Classes(NamedTuple):
    """The names of the labels in order, and each one's index among them. Missing ones come last."""

    names: list[str]
    codes: np.ndarray
    has_missing: bool

    @property
    def n_labelled(self) -> int:
        """The number of classes, without that of the missing labels."""
        return len(self.names) - self.has_missing


def classify(labels: Any, count: int, name: str = "labels", unit: str = "rows") -> Classes:
    """Return the classes of `one_each` label, sorted or in a pandas categorical's order.

    Objects count as their text, unless all are numbers.
    """
    distinct, codes = encode(one_each(as_labels(labels), count, name, unit))
    are_numbers = all(isinstance(label, Real) for label in distinct)
    keys = distinct if are_numbers else list(map(str, distinct))
    found, inverse = np.unique(keys, return_inverse=True)
    order = getattr(getattr(labels, "dtype", None), "categories", ())
    places = {str(label): place for place, label in enumerate(order)}
    ranking = np.argsort([places.get(str(label), 0) for label in found], kind="stable")
    has_missing = bool((codes < 0).any())
    names = [*map(str, found[ranking])] + ["no label"] * has_missing
    return Classes(names, np.append(np.argsort(ranking)[inverse], len(found))[codes], has_missing)
