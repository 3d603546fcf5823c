"""SOM_PAK's codebook files, which MATLAB's SOM Toolbox also reads and writes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastsom.data.labels import is_label
from fastsom.grid import Grid
from fastsom.io.lines import reading
from fastsom.io.text import full_grid, noted_metric, read_nodes, write_map
from fastsom.som import SOM
from fastsom.storage.atomic import FilePath

_HEADER = re.compile(r"0*([1-9]\d*)\s+(hexa|rect)\s+(\d+)\s+(\d+)\s+(bubble|gaussian)\s*(?:#.*)?")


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
        codebook, labels = read_nodes(lines, grid, int(width), has_labels=True)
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
    labels : sequence of length n_nodes, or dict or pandas series by node, optional
        For each node a label, a list of labels, or None. By default `node_labels_`, if the map has
        them. White space in a label becomes an underscore.
    """
    grid = full_grid(som)
    topology = "hexa" if grid.lattice == "hex" else "rect"
    neighborhood = "bubble" if som.neighborhood == "bubble" else "gaussian"
    header = [f"{som.n_features_in_} {topology} {grid.cols} {grid.rows} {neighborhood}"]
    names = getattr(som, "feature_names_in_", getattr(som, "component_names_", None))
    if names is not None:
        header.append(" ".join(["#n", *(_word(name) or "_" for name in names)]))
    if labels is None:
        labels = getattr(som, "node_labels_", {})
    write_map(som, path, header, " ", _node_words(labels, len(grid)))


def _node_words(labels: Any, n_nodes: int) -> list[list[str]]:
    if hasattr(labels, "items") and all(_is_node(key, n_nodes) for key, _ in labels.items()):
        found: dict[int, list[str]] = defaultdict(list)
        for node, entry in labels.items():
            found[node] += _words(entry)
        return [found.get(node, []) for node in range(n_nodes)]
    if isinstance(labels, str | dict):
        raise TypeError(
            f"labels must be in node order, or have node numbers from 0 to {n_nodes - 1} as keys."
        )
    words = [_words(entry) for entry in labels]
    if len(words) != n_nodes:
        raise ValueError(f"labels needs an entry for each of {n_nodes} nodes, got {len(words)}.")
    return words


def _is_node(key: Any, n_nodes: int) -> bool:
    """Return whether a key is a node's number, or the -1 of rows without a winner."""
    return isinstance(key, int | np.integer) and -1 <= int(key) < n_nodes


def _words(entry: Any) -> list[str]:
    if np.iterable(entry) and not isinstance(entry, str | bytes):
        return [word for part in entry for word in _words(part)]
    return _word(entry).split() if is_label(entry) else []


def _word(label: Any) -> str:
    """Return a label or a name without white space, at which SOM_PAK would split it."""
    return "_".join(str(label).split())
