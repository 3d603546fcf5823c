"""SOM_PAK's codebook files, which MATLAB's SOM Toolbox also reads and writes."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastsom.grid import Grid
from fastsom.io.text import full_grid, noted_metric, reading, write_map
from fastsom.som import SOM
from fastsom.storage.atomic import FilePath

_HEADER = re.compile(
    r"0*([1-9]\d*)\s+(hexa|rect)\s+(\d+)\s+(\d+)\s+(bubble|gaussian)\s*(?:#.*)?", re.IGNORECASE
)


def read_cod(
    path: FilePath, *, wrap: str | None = "auto", encoding: str = "utf-8-sig", **params: Any
) -> SOM:
    """Read a SOM_PAK ``.cod`` file.

    Parameters
    ----------
    path : str or path-like
    wrap : {"auto", None, "rows", "cols", "both"}, default="auto"
        As for `Grid`. "auto" is None, unless `write_cod` noted otherwise.
    encoding : str, default="utf-8-sig"
    **params
        Parameters of `SOM`, which take the place of what the file says.

    Returns
    -------
    SOM
        Fitted, with SOM_PAK's unit (x, y) in row y and column x. `node_labels_` holds a list of
        labels for each node, and `component_names_` the names in a ``#n`` line, if there is one.
    """
    with reading(path, encoding) as lines:
        header = _HEADER.fullmatch(lines.current.lower())
        if not header:
            raise lines.unexpected("a header such as '3 hexa 12 8 bubble'")
        width, topology, cols, rows, neighborhood = header.groups()
        lines.advance()
        wrap = lines.setting("fastsom wrap") if wrap == "auto" else wrap
        grid = Grid(int(rows), int(cols), "hex" if topology == "hexa" else "rect", wrap)
        codebook, labels = lines.nodes(grid, int(width), has_labels=True)
        if "metric" not in params:
            params["metric"] = noted_metric(lines)
    som: Any = SOM.from_codebook(codebook, grid, **{"neighborhood": neighborhood} | params)
    som.node_labels_ = labels
    for comment in lines.comments:
        if re.match(r"n\s", comment) and len(names := comment.split()[1:]) == int(width):
            som.component_names_ = np.array(names, object)
    return som


def write_cod(som: SOM, path: FilePath, labels: Iterable | None = None) -> None:
    """Write a map as a SOM_PAK ``.cod`` file, in UTF-8.

    Parameters
    ----------
    som : SOM
        Fitted, on a lattice without holes. Any neighbourhood but "bubble" is written as gaussian.
    path : str or path-like
        An old file is replaced only once the new one is complete.
    labels : sequence of length n_nodes, optional
        For each node a label, a list of labels, or None. By default `node_labels_`, if the map has
        them. A label cannot contain white space.
    """
    grid = full_grid(som)
    topology = "hexa" if grid.lattice == "hex" else "rect"
    neighborhood = "bubble" if som.neighborhood == "bubble" else "gaussian"
    header = [f"{som.n_features_in_} {topology} {grid.cols} {grid.rows} {neighborhood}"]
    names = getattr(som, "feature_names_in_", getattr(som, "component_names_", None))
    if names is not None:
        header.append(" ".join(["#n", *("_".join(name.split()) or "_" for name in names)]))
    if labels is None:
        labels = getattr(som, "node_labels_", [None] * len(grid))
    write_map(som, path, header, " ", _check_labels(labels, len(grid)))


def _check_labels(labels: Iterable, n_nodes: int) -> list[list[str]]:
    if isinstance(labels, str | dict):
        raise TypeError(f"labels must be a sequence in node order, got a {type(labels).__name__}.")
    words = [_words(entry) for entry in labels]
    if len(words) != n_nodes:
        raise ValueError(f"labels needs an entry for each of {n_nodes} nodes, got {len(words)}.")
    return words


def _words(entry: Any) -> list[str]:
    if isinstance(entry, list | tuple | np.ndarray):
        return [word for part in entry for word in _words(part)]
    is_absent = entry is None or (isinstance(entry, float | np.floating) and np.isnan(entry))
    words = [] if is_absent else str(entry).split()
    if len(words) > 1:
        raise ValueError(
            f"SOM_PAK would read the label {entry!r} as {len(words)} labels. "
            "Replace its white space, such as with underscores."
        )
    return words
