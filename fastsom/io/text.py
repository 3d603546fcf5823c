"""What the text formats share: a header, notes, and then a line for each node, row by row."""

import math
from array import array
from itertools import chain

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsom.base import FittedMap
from fastsom.grid import Grid
from fastsom.io.lines import QUOTED_LENGTH, Lines
from fastsom.limits import MAX_MAGNITUDE, check_table_size
from fastsom.storage.atomic import FilePath, replacing

_CUSTOM_METRIC = "custom"


def read_nodes(
    lines: Lines, grid: Grid, width: int, has_labels: bool
) -> tuple[np.ndarray, list[list[str]]]:
    """Read the rest of a file as a codebook and, if the format has them, each node's labels.

    Memory follows the lines that are there, whatever the header claims.
    """
    check_table_size("codebook", len(grid), width, "Check the header.")
    values, labels = array("d"), []
    for node in range(len(grid)):
        words = lines.current.split()
        if len(words) < width or (len(words) > width and not has_labels):
            raise lines.unexpected(f"node {node + 1} of {len(grid)}, with {width} numbers")
        numbers = parse_numbers(words[:width])
        if numbers is None:
            word = next(word for word in words if parse_numbers([word]) is None)
            raise ValueError(
                f"Line {lines.number} has {word[:QUOTED_LENGTH]!r} where a node needs a number "
                f"such as -1.5, of size at most {MAX_MAGNITUDE:g}."
            )
        values.fromlist(numbers)
        if has_labels:
            labels.append(words[width:])
        lines.advance()
    if lines.current:
        raise lines.unexpected(f"the end, after {grid.rows} x {grid.cols} nodes")
    return np.frombuffer(values).reshape(-1, width), labels


def parse_numbers(words: list[str]) -> list[float] | None:
    """Return the words as numbers, or None unless each is one that a node may hold."""
    try:
        numbers = list(map(float, words))
    except ValueError:
        return None
    # The length settles almost every line in one call, and is NaN if any number is.
    is_bounded = math.hypot(*numbers) <= MAX_MAGNITUDE or (np.abs(numbers) <= MAX_MAGNITUDE).all()
    return numbers if is_bounded and "_" not in "".join(words) else None  # float reads 1_2 as 12


def noted_metric(lines: Lines) -> str:
    """Return the metric that `write_map` noted, if it noted one."""
    metric = lines.setting("fastsom metric", "euclidean")
    if metric == _CUSTOM_METRIC:
        raise ValueError(
            "Its map has a metric that the file cannot hold. Pass metric=, and any metric_params=."
        )
    return metric


def full_grid(som: FittedMap) -> Grid:
    """Return a map's grid, or refuse what these formats cannot hold."""
    if not isinstance(som, FittedMap):
        raise TypeError(
            f"The first argument must be a fitted map, got {type(som).__name__}. Of a Pipeline, "
            "pass the last step, pipeline[-1]."
        )
    check_is_fitted(som)
    layout = som.grid_.layout
    if layout is None or layout.size > len(som.grid_):
        raise ValueError(
            f"This format holds only full rows and columns, not {som.grid_}. Use save instead."
        )
    return som.grid_


def write_map(
    som: FittedMap, path: FilePath, header: list[str], separator: str, labels: list[list[str]]
) -> None:
    """Write the header, notes on what it cannot say, and the nodes in full precision."""
    is_named = isinstance(som._metric, str) and not som._metric_params
    notes = {"wrap": som.grid_.wrap, "metric": som._metric if is_named else _CUSTOM_METRIC}
    comments = [
        f"# fastsom {name} = {value}"
        for name, value in notes.items()
        if value not in (None, "euclidean")
    ]
    nodes = (
        separator.join([*map(repr, som.codebook_[node].tolist()), *labels[node]])
        for node in som.grid_.reshape(np.arange(len(som.grid_))).ravel().tolist()
    )
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in chain(header, comments, nodes))
