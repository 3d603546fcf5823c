"""The weights files of Somoclu, and of the Databionic tools for Java (ESOM Tools) and R."""

import re
from typing import Any

import numpy as np

from fastsom.grid import Grid
from fastsom.io.lines import Lines, reading
from fastsom.io.text import full_grid, noted_metric, parse_numbers, read_nodes, write_map
from fastsom.som import SOM
from fastsom.storage.atomic import FilePath

_SIZE = r"0*([1-9]\d*)"
_SHAPE = rf"{_SIZE}\s+{_SIZE}(?:\s+(0|1|FALSE|TRUE))?"  # the R tools add whether it is a toroid


def read_wts(
    path: FilePath,
    *,
    lattice: str = "auto",
    wrap: str | None = "auto",
    encoding: str = "utf-8-sig",
    **params: Any,
) -> SOM:
    """Read an ESOM or Somoclu ``.wts`` file.

    Parameters
    ----------
    path : str or path-like
    lattice : {"auto", "rect", "hex"}, default="auto"
    wrap : {"auto", None, "rows", "cols", "both"}, default="auto"
        As for `Grid`. "auto" follows what the Databionic tools and `write_wts` note, and is
        otherwise a flat rectangle. Somoclu notes nothing, so name a toroid or hexagonal shape.
    encoding : str, default="utf-8-sig"
    **params
        Parameters of `SOM`, which take the place of what the file says.

    Returns
    -------
    SOM
        Fitted, with the rows and columns that the tool's ``.bm`` file uses. `component_names_`
        holds the features' names, if the file has any.
    """
    with reading(path, encoding) as lines:
        rows, cols, toroid = _header_line(lines, _SHAPE, "a header '%rows columns'").groups()
        width = int(_header_line(lines, _SIZE, "a header '%features'")[1])
        names = _column_names(lines, width)
        if lattice == "auto":
            lattice = lines.setting("fastsom lattice", "rect")
        if wrap == "auto":
            is_toroid = toroid in ("1", "TRUE") or "toroid" in lines.setting("g", "").lower()
            wrap = lines.setting("fastsom wrap", "both" if is_toroid else None)
        if "metric" not in params:
            params["metric"] = _metric(lines)
        grid = Grid(int(rows), int(cols), lattice, wrap)
        codebook, _ = read_nodes(lines, grid, width, has_labels=False)
    som: Any = SOM.from_codebook(codebook, grid, **params)
    if names:
        som.component_names_ = np.array(names, object)
    return som


def write_wts(som: SOM, path: FilePath) -> None:
    """Write a map as an ESOM or Somoclu ``.wts`` file.

    Parameters
    ----------
    som : SOM
        Fitted, on a lattice without holes.
    path : str or path-like
        An old file is replaced only once the new one is complete.
    """
    grid, width = full_grid(som), som.n_features_in_
    header = [f"%{grid.rows} {grid.cols}", f"%{width}", "%" + "\t".join("1" * width)]
    header += ["# fastsom lattice = hex"] * (grid.lattice == "hex")
    write_map(som, path, header, "\t", [[]] * len(grid))


def _header_line(lines: Lines, pattern: str, expected: str) -> re.Match[str]:
    found = re.fullmatch(rf"%\s*{pattern}\s*(?:#.*)?", lines.current)
    if not found:
        raise lines.unexpected(expected)
    lines.advance()
    return found


def _column_names(lines: Lines, width: int) -> list[str] | None:
    """Pass the optional lines of column marks and of names, and return any names."""
    if lines.current.startswith("%"):
        marks = parse_numbers(lines.current[1:].split()) or []
        # The R tools write two more marks than they have columns.
        if len(marks) not in (width, width + 2) or set(marks) != {1}:
            raise lines.unexpected(f"a 1 for each of {width} columns, or be left out")
        lines.advance()
    if not lines.current.startswith("%"):
        return None
    text = lines.current[1:].strip()
    names = text.split("\t") if "\t" in text or width == 1 else text.split()
    if len(names) != width:
        raise lines.unexpected(f"a name for each of {width} columns, or be left out")
    lines.advance()
    return None if set(names) == {"1"} else names  # without names, the R tools write ones


def _metric(lines: Lines) -> str:
    distance = lines.setting("d", "euc")
    if distance.lower() != "euc":
        raise ValueError(f"Its map has ESOM's distance {distance!r}. Pass the same as metric=.")
    return noted_metric(lines)
