"""The colours of both libraries, chosen to work with colour blindness."""

from numbers import Real
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import ArrayLike

from fastsom.plot.inputs import one_each
from fastsom.validation import is_label

INK, FAINT, BLANK, ACCENT = "#1c2430", "#aab1ba", "#f1f2f4", "#1f62b5"
# Nearly grey, so that the colours of whatever lies on top stand out.
RELIEF = LinearSegmentedColormap.from_list("relief", ["#fcfcfa", "#c3cad2", "#7d8a9b", "#39465a"])
COUNTS = LinearSegmentedColormap.from_list("counts", ["#cde8dd", "#4aa5c9", "#08306b"])
VALUES = mpl.colormaps["viridis"]

# Okabe and Ito's eight, with Paul Tol's indigo and wine. None is grey, as the relief is.
_COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"]
_COLORS += ["#d55e00", "#f0e442", "#332288", "#882255", "#000000"]
MAX_CLASSES = 4 * len(_COLORS)


class Classes(NamedTuple):
    """The distinct labels in order, and each row's index among them. Missing ones come last."""

    names: list[str]
    codes: np.ndarray
    has_missing: bool

    def looks(self) -> list[tuple[str, int]]:
        """Return each class's colour, and which of four markers or hatchings goes with it."""
        given = range(len(self.names) - self.has_missing)
        looks = [(_COLORS[at % len(_COLORS)], at // len(_COLORS)) for at in given]
        return looks + [(FAINT, 0)] * self.has_missing


def classify(labels: np.ndarray, order: Any = ()) -> Classes:
    """Return the classes, in the given `order` or else sorted. Objects count as their text."""
    if labels.dtype == object:
        is_missing = np.array([not is_label(label) for label in labels], bool)
        given = labels[~is_missing]
        given = np.array(given.tolist()) if _are_numbers(given) else given.astype(str)
    else:
        is_missing = labels != labels
        given = labels[~is_missing]
    found, inverse = np.unique(given, return_inverse=True)
    places = {str(label): place for place, label in enumerate(order)}
    ranking = np.argsort([places.get(str(label), 0) for label in found], kind="stable")
    codes, has_missing = np.full(len(labels), len(found)), bool(is_missing.any())
    codes[~is_missing] = np.argsort(ranking)[inverse]
    return Classes([*map(str, found[ranking])] + ["no label"] * has_missing, codes, has_missing)


def _are_numbers(labels: np.ndarray) -> bool:
    return all(isinstance(label, Real) for label in labels)


def check_classes(labels: Any, n_rows: int) -> Classes:
    """Return the classes of the rows. Those of a pandas categorical keep its order."""
    # From a list, NumPy would make a NaN among strings into a string.
    vector = one_each(labels, n_rows, "labels", "rows", object if type(labels) is list else None)
    classes = classify(vector, getattr(getattr(labels, "dtype", None), "categories", ()))
    if (count := len(classes.names) - classes.has_missing) > MAX_CLASSES:
        raise ValueError(
            f"labels has {count:,} classes, past the {MAX_CLASSES} that a legend can tell "
            "apart. Merge the rare ones, or write the labels as names."
        )
    return classes


def check_shading(labels: ArrayLike, n_rows: int) -> Classes | np.ndarray:
    """Return numbers for a colour bar if they have fractions or are too many, else classes."""
    vector = one_each(labels, n_rows, "labels", "rows")
    is_number = vector.dtype.kind in "iuf"
    if is_number and (len(np.unique(vector)) > MAX_CLASSES or (vector > np.floor(vector)).any()):
        return vector.astype(np.float64)
    return check_classes(labels, n_rows)
