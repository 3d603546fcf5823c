"""The weights files of Databionic ESOM Tools and Somoclu."""

from typing import Any

from fastsom.grid import Grid
from fastsom.io.lines import Lines, reading
from fastsom.io.text import full_grid, noted_metric, parse_numbers, read_nodes, write_map
from fastsom.som import SOM
from fastsom.storage.atomic import FilePath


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
        As for `Grid`. "auto" follows the comments of ESOM Tools and of `write_wts`, and is a flat
        rectangle without them. Somoclu writes none, so name a toroid or hexagonal map's shape.
    encoding : str, default="utf-8-sig"
    **params
        Parameters of `SOM`, which take the place of what the file says.

    Returns
    -------
    SOM
        Fitted, with the rows and columns that the tool's ``.bm`` file uses.
    """
    with reading(path, encoding) as lines:
        rows, cols = _header_line(lines, 2, "a header '%rows columns'")
        [width] = _header_line(lines, 1, "a header '%features'")
        if lines.current.startswith("%"):
            marks = lines.current[1:].split()
            if len(marks) != width or parse_numbers(marks) != [1] * width:
                raise lines.unexpected(f"a 1 for each of {width} columns, or be left out")
            lines.advance()
        if lattice == "auto":
            lattice = lines.setting("fastsom lattice", "rect")
        if wrap == "auto":
            is_toroid = "toroid" in lines.setting("g", "").lower()
            wrap = lines.setting("fastsom wrap", "both" if is_toroid else None)
        if "metric" not in params:
            params["metric"] = _metric(lines)
        grid = Grid(rows, cols, lattice, wrap)
        codebook, _ = read_nodes(lines, grid, width, has_labels=False)
    return SOM.from_codebook(codebook, grid, **params)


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


def _header_line(lines: Lines, count: int, expected: str) -> list[int]:
    words = lines.current[1:].partition("#")[0].split()
    sizes = [int(word) if word.isdecimal() else 0 for word in words]
    if not lines.current.startswith("%") or len(sizes) != count or 0 in sizes:
        raise lines.unexpected(expected)
    lines.advance()
    return sizes


def _metric(lines: Lines) -> str:
    distance = lines.setting("d", "euc")
    if distance.lower() != "euc":
        raise ValueError(f"Its map has ESOM's distance {distance!r}. Pass the same as metric=.")
    return noted_metric(lines)
