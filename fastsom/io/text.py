"""What the text formats share: comments, a header, and then a line for each node, row by row."""

import math
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsom.grid import Grid
from fastsom.limits import MAX_MAGNITUDE, check_table_size
from fastsom.som import SOM
from fastsom.storage.atomic import FilePath, replacing

_CUSTOM_METRIC = "custom"
_QUOTED_LENGTH = 60


class Lines:
    """A file's lines that are neither blank nor comments, one at a time.

    Attributes
    ----------
    current : str
        The line at hand, or "" past the last.
    comments : list of str
        The comments so far, without their ``#``.
    """

    def __init__(self, file: Iterable[str]) -> None:
        self._numbered = enumerate(map(str.strip, file), 1)
        self.comments: list[str] = []
        self._number, self.current = 0, ""
        self.advance()

    def advance(self) -> None:
        """Go to the next line."""
        for number, line in self._numbered:
            if line.startswith("#"):
                self.comments.append(line[1:])
            elif line:
                self._number, self.current = number, line
                return
        self.current = ""

    def unexpected(self, expected: str) -> ValueError:
        """Return the error for a line that is not what the format has there."""
        if not self.current:
            return ValueError(f"It ends where {expected} should follow. It may be cut off.")
        shown = self.current[:_QUOTED_LENGTH] + "..." * (len(self.current) > _QUOTED_LENGTH)
        return ValueError(f"Line {self._number} should be {expected}, but is {shown!r}.")

    def setting(self, name: str, default: str | None = None) -> Any:
        """Return the value in a comment ``# name = value``."""
        pairs = (comment.partition("=") for comment in self.comments)
        words = name.split()
        return next((value.strip() for key, _, value in pairs if key.split() == words), default)

    def nodes(self, grid: Grid, width: int, has_labels: bool) -> tuple[np.ndarray, list[list[str]]]:
        """Read the rest as a codebook and each node's labels.

        Memory follows the lines that are there, whatever the header claims.
        """
        check_table_size("codebook", len(grid), width, "Check the header.")
        values, labels = array("d"), []
        for node in range(len(grid)):
            words = self.current.split()
            if len(words) < width or (len(words) > width and not has_labels):
                raise self.unexpected(f"node {node + 1} of {len(grid)}, with {width} numbers")
            values.extend(self._numbers(words[:width]))
            labels.append(words[width:])
            self.advance()
        if self.current:
            raise self.unexpected(f"the end, after {grid.rows} x {grid.cols} nodes")
        return np.frombuffer(values).reshape(-1, width), labels

    def _numbers(self, words: list[str]) -> Iterator[float]:
        for word in words:
            try:
                value = float(word)
            except ValueError:
                value = math.nan
            if not abs(value) <= MAX_MAGNITUDE or "_" in word:
                raise ValueError(
                    f"Line {self._number} has {word[:_QUOTED_LENGTH]!r} where a node needs a "
                    f"number such as -1.5, of size at most {MAX_MAGNITUDE:g}."
                )
            yield value


@contextmanager
def reading(path: FilePath, encoding: str) -> Iterator[Lines]:
    """Open a text file, and name it in the errors of the block."""
    with open(path, encoding=encoding) as file:
        try:
            yield Lines(file)
        except UnicodeError as error:
            raise ValueError(
                f"Cannot read {path}. It is not {encoding} text. Pass its encoding, such as "
                "encoding='latin-1'. For a file from save, use fastsom.load."
            ) from error
        except ValueError as error:
            raise ValueError(f"Cannot read {path}. {error}") from None


def noted_metric(lines: Lines) -> str:
    """Return the metric that `write_map` noted, if it noted one."""
    metric = lines.setting("fastsom metric", "euclidean")
    if metric == _CUSTOM_METRIC:
        raise ValueError(
            "Its map has a metric that the file cannot hold. Pass metric=, and any metric_params=."
        )
    return metric


def full_grid(som: SOM) -> Grid:
    """Return a map's grid, or refuse one that these formats cannot hold."""
    check_is_fitted(som)
    layout = som.grid_.layout
    if layout is None or layout.size > len(som.grid_):
        raise ValueError(
            f"This format holds only full rows and columns, not {som.grid_}. Use save instead."
        )
    return som.grid_


def write_map(
    som: SOM, path: FilePath, header: list[str], separator: str, labels: list[list[str]]
) -> None:
    """Write the header, comments on what it cannot say, and the nodes in full precision."""
    is_named = isinstance(som._metric, str) and not getattr(som, "_metric_params", None)
    notes = {"wrap": som.grid_.wrap, "metric": som._metric if is_named else _CUSTOM_METRIC}
    comments = [
        f"# fastsom {name} = {value}"
        for name, value in notes.items()
        if value not in (None, "euclidean")
    ]
    nodes = (
        separator.join([*map(repr, som.codebook_[node].tolist()), *labels[node]])
        for node in som.grid_.reshape(np.arange(len(som.grid_))).flat
    )
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in chain(header, comments, nodes))
