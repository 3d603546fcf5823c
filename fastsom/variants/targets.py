"""Checks of labels and outputs, some of which may be unknown."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastsom.parallel import Workers
from fastsom.validation import as_numbers, check_values, is_label, with_mask


def check_labels(y: Any, unlabeled: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the known labels, and which rows have one."""
    _require(y)
    # NumPy would make a NaN in a list of strings a string, and pandas' nullable integers floats.
    is_mixed = isinstance(y, list | tuple) or hasattr(getattr(y, "dtype", None), "na_value")
    given = with_mask(y, object if is_mixed else None)
    labels = column_or_1d(np.asarray(given), warn=True)
    if labels.dtype == object:
        is_known = np.array([is_label(label) for label in labels], bool)
    else:
        is_known = labels == labels
    is_known &= ~np.ma.getmaskarray(given).ravel()
    if unlabeled is not None:
        is_known[is_known] = labels[is_known] != unlabeled
    labels = labels[is_known]
    if len(labels) == 0:
        raise ValueError("y is missing (NaN or None) in every row. Label some rows, or use SOM.")
    if labels.dtype == object and all(isinstance(it, int | float | np.number) for it in labels):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "fc":
        check_values(labels.real.astype(np.float64)[:, None], "y", Workers(1))
        check_classification_targets(labels)  # refuses measurements
    return labels, is_known


def number_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, sorted if they have an order, and each label's place among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        return np.fromiter(places, object), np.array([places[label] for label in labels])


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
