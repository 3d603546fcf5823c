"""Labels, with one for each row, node or feature."""

import itertools
from collections import defaultdict
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastsom.validation import is_label, with_mask


def one_each(values: Any, count: int, name: str, unit: str, dtype: Any = None) -> np.ndarray:
    """Return `values` as a vector, with one entry for each of `count` rows, nodes or features.

    A masked entry becomes NaN.
    """
    vector = with_mask(values, dtype)
    if np.ma.is_masked(vector):
        vector = np.ma.filled(vector if vector.dtype.kind == "f" else vector.astype(object), np.nan)
    vector = np.asarray(vector)
    if vector.shape != (count,):
        raise ValueError(
            f"{name} must have one entry for each of the {count} {unit}, got shape {vector.shape}."
        )
    return vector


class Classes(NamedTuple):
    """The distinct labels in order, and each one's index among them. Missing ones come last."""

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
    # From a list, NumPy would make a NaN among strings into a string.
    is_listed = isinstance(labels, list | tuple)
    distinct, codes = _distinct(one_each(labels, count, name, unit, object if is_listed else None))
    is_given = np.array(list(map(is_label, distinct)), bool)
    given = [label for label, is_there in zip(distinct, is_given, strict=True) if is_there]
    are_numbers = all(isinstance(label, Real) for label in given)
    found, inverse = np.unique(given if are_numbers else list(map(str, given)), return_inverse=True)
    order = getattr(getattr(labels, "dtype", None), "categories", ())
    places = {str(label): place for place, label in enumerate(order)}
    ranking = np.argsort([places.get(str(label), 0) for label in found], kind="stable")
    renumbered, has_missing = np.full(len(distinct), len(found)), not is_given.all()
    renumbered[is_given] = np.argsort(ranking)[inverse]
    names = [*map(str, found[ranking])] + ["no label"] * has_missing
    return Classes(names, renumbered[codes], has_missing)


def _distinct(labels: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return the distinct labels, and each one's index among them."""
    if labels.dtype.kind not in "OU":
        return np.unique(labels, return_inverse=True)
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)  # far quicker than a sort
    codes = np.fromiter(map(numbers.__getitem__, labels.tolist()), np.intp, len(labels))
    return list(numbers), codes
