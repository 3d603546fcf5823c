"""The public `Grid`."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastsom.grid.graph import Graph
from fastsom.grid.lattice import WRAPS, Lattice
from fastsom.grid.topology import Topology
from fastsom.kernels.jit import frozen
from fastsom.limits import check_node_count


class Grid:
    """The nodes of a map and how they neighbour each other: an immutable value.

    Node ``r * cols + c`` sits in row r, column c. ``Grid(1, k)`` is a line and
    ``Grid(1, k, wrap="cols")`` a ring. See `from_layout` and `from_graph` for other shapes.

    Parameters
    ----------
    rows, cols : int
        The size of the lattice.
    lattice : {"rect", "hex"}, default="rect"
        "hex" shifts odd rows right by 1/2 and sets rows sqrt(3)/2 apart, so that all six
        neighbours are 1 away.
    wrap : {None, "rows", "cols", "both"}, default=None
        "rows" joins the last row to the first and "cols" the last column to the first, which gives
        a cylinder. "both" gives a torus. Wrapped hex rows must be even in number.

    Examples
    --------
    >>> Grid(2, 3).reshape([0, 1, 2, 3, 4, 5])
    array([[0, 1, 2],
           [3, 4, 5]])
    """

    __slots__ = ("_topology",)
    _topology: Topology

    def __init__(
        self, rows: int, cols: int, lattice: str = "rect", wrap: str | None = None
    ) -> None:
        self._topology = Lattice(_check_lattice(rows, cols, lattice, wrap), lattice, wrap)

    @classmethod
    def from_layout(cls, layout: ArrayLike, lattice: str = "rect", wrap: str | None = None) -> Self:
        """Make a lattice with any numbering of its cells, and with holes.

        Rings and distances are those of the full lattice: they pass over holes.

        Parameters
        ----------
        layout : array-like of int, shape (rows, cols)
            The node in each cell, or -1 for a hole. Each of 0 to ``n_nodes - 1`` appears once.
        lattice, wrap
            As for `Grid`.

        Returns
        -------
        Grid
        """
        cells = np.asarray(layout)
        if cells.ndim != 2 or cells.dtype.kind not in "iu":
            raise ValueError(
                f"layout must be a 2-D array of integers, got {cells.ndim}-D of {cells.dtype}."
            )
        shape = _check_lattice(len(cells), cells.shape[1], lattice, wrap)
        nodes = cells[cells != -1]
        if len(nodes) == 0 or not np.array_equal(np.sort(nodes), np.arange(len(nodes))):
            raise ValueError(
                "layout must hold each node from 0 to n_nodes - 1 exactly once, and -1 for holes."
            )
        is_plain = np.array_equal(cells.ravel(), np.arange(cells.size))
        numbering = None if is_plain else cells.astype(np.int32, order="C")
        return cls._around(Lattice(shape, lattice, wrap, numbering))

    @classmethod
    def from_graph(cls, adjacency: Any, positions: ArrayLike | None = None) -> Self:
        """Make a grid from any graph. Ring and distance are then the number of hops.

        Parameters
        ----------
        adjacency : array-like or sparse matrix, shape (n_nodes, n_nodes)
            Non-zero where two nodes are joined, in either direction. The diagonal is ignored.
        positions : array-like, shape (n_nodes, 2), optional
            Where the nodes are drawn, for `SOM.transform` and the starts that lay out a sheet.
            By default they are derived from the hop counts.

        Returns
        -------
        Grid
        """
        shape = np.shape(adjacency)
        if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
            raise ValueError(f"adjacency must be a square matrix, got shape {shape}.")
        check_node_count(shape[0])
        edges = sparse.coo_array(adjacency, dtype=np.float64)
        if not np.isfinite(edges.data).all():
            raise ValueError("adjacency holds NaN or infinity. Use 0 where nodes are not joined.")
        ends = np.array(edges.nonzero(), np.int32)
        ends = ends[:, ends[0] != ends[1]]
        heads, tails = np.hstack([ends, ends[::-1]])
        joined = sparse.csr_array((np.ones(len(heads), bool), (heads, tails)), shape=shape)
        if positions is not None:
            positions = np.array(positions, np.float64, order="C")
            if positions.shape != (shape[0], 2) or not np.isfinite(positions).all():
                raise ValueError(
                    f"positions must be finite and of shape ({shape[0]}, 2), got {positions.shape}."
                )
        return cls._around(Graph(joined, positions))

    @classmethod
    def _around(cls, topology: Topology) -> Self:
        grid = cls.__new__(cls)
        grid._topology = topology
        return grid

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self._topology.n_nodes

    @property
    def shape(self) -> tuple[int, int] | None:
        """``(rows, cols)``, or None for a graph."""
        return self._topology.shape if isinstance(self._topology, Lattice) else None

    @property
    def rows(self) -> int | None:
        """The number of rows, or None for a graph."""
        return self.shape and self.shape[0]

    @property
    def cols(self) -> int | None:
        """The number of columns, or None for a graph."""
        return self.shape and self.shape[1]

    @property
    def lattice(self) -> str | None:
        """``"rect"`` or ``"hex"``, or None for a graph."""
        return self._topology.kind if isinstance(self._topology, Lattice) else None

    @property
    def wrap(self) -> str | None:
        """Which edges are joined: None, ``"rows"``, ``"cols"`` or ``"both"``."""
        return self._topology.wrap if isinstance(self._topology, Lattice) else None

    @property
    def layout(self) -> np.ndarray | None:
        """The node in each cell with -1 for a hole, shape (rows, cols), or None for a graph."""
        return frozen(self._topology.cells) if isinstance(self._topology, Lattice) else None

    @property
    def positions(self) -> np.ndarray:
        """The position of each node, x along columns and y along rows, shape (n_nodes, 2)."""
        return frozen(self._topology.positions)

    def neighbor_graph(
        self, max_width: int = 2, ring_decay: float = 0.25
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each node's neighbours, one column for each offset.

        Columns go ring by ring. On a lattice, a ring's offsets go from the top row to the bottom
        one, and from right to left within a row. Where two offsets reach one node across a seam,
        only the first holds it. On a graph, a column is a one-to-one map within one ring.

        Parameters
        ----------
        max_width : int, default=2
            The last ring.
        ring_decay : float, default=0.25
            The factor by which the weight falls from ring to ring.

        Returns
        -------
        N : ndarray of int, shape (n_nodes, n_offsets)
            ``N[u, j]`` is the node at offset j from u, or -1.
        N_inv : ndarray of int, shape (n_nodes, n_offsets)
            ``N_inv[N[u, j], j] == u``, and -1 elsewhere.
        W : ndarray, shape (n_offsets,)
            `ring_decay` to the power of each column's ring.
        """
        if not isinstance(max_width, Integral) or max_width < 0:
            raise ValueError(f"max_width must be an integer of 0 or more, got {max_width!r}.")
        if not isinstance(ring_decay, Real) or not 0 <= ring_decay <= 1:
            raise ValueError(f"ring_decay must be a number from 0 to 1, got {ring_decay!r}.")
        forward, inverse, rings = self._topology.link(int(max_width))
        return forward, inverse, float(ring_decay) ** rings

    def reshape(self, values: ArrayLike, fill: Any = np.nan) -> np.ndarray:
        """Lay out per-node values by row and column.

        Parameters
        ----------
        values : array-like, shape (n_nodes, ...)
            Values in node order.
        fill : scalar, default=NaN
            What holes hold.

        Returns
        -------
        ndarray, shape (rows, cols, ...)
        """
        values, layout = np.asarray(values), self.layout
        if layout is None:
            raise ValueError("A graph has no rows and columns. Draw its values at grid.positions.")
        if values.shape[:1] != (self.n_nodes,):
            raise ValueError(
                f"values must have one entry for each of the {self.n_nodes} nodes, "
                f"got shape {values.shape}."
            )
        cells = values[layout]
        if layout.size > self.n_nodes:
            is_numeric = values.dtype.kind in "biuf" and isinstance(fill, Real)
            cells = cells.astype(np.result_type(values, fill) if is_numeric else object)
            cells[layout < 0] = fill
        return cells

    def __len__(self) -> int:
        return self.n_nodes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._topology.identity == other._topology.identity

    def __hash__(self) -> int:
        return hash(self._topology.identity)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __reduce__(self) -> tuple[Callable[..., Any], tuple]:
        topology: Any = self._topology
        if isinstance(topology, Graph):
            return Grid.from_graph, (topology.adjacency, topology.given_positions)
        if topology.layout is not None:
            return Grid.from_layout, (topology.layout, topology.kind, topology.wrap)
        return Grid, (*topology.shape, topology.kind, topology.wrap)

    def __repr__(self) -> str:
        topology: Any = self._topology
        if isinstance(topology, Graph):
            return f"Grid.from_graph(<{self.n_nodes} nodes, {topology.adjacency.nnz // 2} edges>)"
        options = ", lattice='hex'" * topology.is_hex + f", wrap={self.wrap!r}" * bool(self.wrap)
        if topology.layout is None:
            return f"Grid({self.rows}, {self.cols}{options})"
        return f"Grid.from_layout(<{self.n_nodes} nodes in {self.rows} x {self.cols}>{options})"


def _check_lattice(rows: Any, cols: Any, lattice: Any, wrap: Any) -> tuple[int, int]:
    for name, size in (("rows", rows), ("cols", cols)):
        if not isinstance(size, Integral) or isinstance(size, bool) or size < 1:
            raise ValueError(f"A grid's {name} must be an integer of 1 or more, got {size!r}.")
    check_node_count(int(rows) * int(cols))
    if lattice not in ("rect", "hex"):
        raise ValueError(f"lattice must be 'rect' or 'hex', got {lattice!r}.")
    if wrap not in tuple(WRAPS):
        raise ValueError(f"wrap must be None, 'rows', 'cols' or 'both', got {wrap!r}.")
    if lattice == "hex" and WRAPS[wrap][0] and rows % 2:
        raise ValueError(
            f"A hex grid needs an even number of rows to wrap them, got {rows}. "
            f"Use {rows + 1} rows, or wrap='cols'."
        )
    return int(rows), int(cols)
