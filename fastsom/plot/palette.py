"""The colours of both libraries, chosen to work with colour blindness."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import ArrayLike

from fastsom.data.labels import Classes, classify, one_each

INK, FAINT, BLANK, ACCENT = "#1c2430", "#aab1ba", "#f1f2f4", "#1f62b5"
# Nearly grey, so that the colours of whatever lies on top stand out.
RELIEF = LinearSegmentedColormap.from_list("relief", ["#fcfcfa", "#c3cad2", "#7d8a9b", "#39465a"])
COUNTS = LinearSegmentedColormap.from_list("counts", ["#cde8dd", "#4aa5c9", "#08306b"])
VALUES = mpl.colormaps["viridis"]

# Okabe and Ito's eight, with Paul Tol's indigo and wine. None is grey, as the relief is.
_COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"]
_COLORS += ["#d55e00", "#f0e442", "#332288", "#882255", "#000000"]
MAX_CLASSES = 4 * len(_COLORS)


def looks(classes: Classes) -> list[tuple[str, int]]:
    """Return each class's colour, and which of four markers or hatchings goes with it."""
    given = [(_COLORS[at % len(_COLORS)], at // len(_COLORS)) for at in range(classes.n_labelled)]
    return given + [(FAINT, 0)] * classes.has_missing


def check_classes(labels: Any, n_rows: int) -> Classes:
    """Return the classes of the rows, if each can get a look of its own."""
    classes = classify(labels, n_rows)
    if classes.n_labelled > MAX_CLASSES:
        raise ValueError(
            f"labels has {classes.n_labelled:,} classes, past the {MAX_CLASSES} that a legend can "
            "tell apart. Merge the rare ones, or write the labels as names."
        )
    return classes


def check_shading(labels: ArrayLike, n_rows: int) -> Classes | np.ndarray:
    """Return numbers for a colour bar if they have fractions or are too many, else classes."""
    vector = one_each(labels, n_rows, "labels", "rows")
    is_number = vector.dtype.kind in "iuf"
    if is_number and (len(np.unique(vector)) > MAX_CLASSES or (vector > np.floor(vector)).any()):
        return vector.astype(np.float64)
    return check_classes(labels, n_rows)
