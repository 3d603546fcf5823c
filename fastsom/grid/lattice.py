"""Rectangular and hexagonal lattices, wrapped or not, with or without holes.

Offsets are whole numbers of rows and of *half* columns, so that hexagons need no fractions.
"""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from fastsom.grid.fourier import spread_by_fft
from fastsom.grid.neighborhood import Neighborhood, Separation
from fastsom.grid.separable import spread_by_products
from fastsom.grid.stencil import apply_chains, column_steps
from fastsom.grid.topology import Links, Reach, Spreader, Stepping, Topology, adjacency_of
from fastsom.kernels.lattice import Stencil
from fastsom.kernels.neighborhood import Window
from fastsom.parallel import Workers

WRAPS = {None: (False, False), "rows": (True, False), "cols": (False, True), "both": (True, True)}
# Matrix products do far more arithmetic than a narrow stencil, and are still quicker up to here.
_SIDE_FOR_PRODUCTS, _MOST_SIDE_FOR_PRODUCTS = 64, 1024  # the first is for each unit of sigma


class Lattice(Topology):
    """Nodes in the cells of a lattice: numbered row by row, or as `layout` says."""

    def __init__(
        self, shape: tuple[int, int], kind: str, wrap: str | None, layout: np.ndarray | None = None
    ) -> None:
        self.shape, self.kind, self.wrap, self.layout = shape, kind, wrap, layout
        self.is_hex, self.wraps = kind == "hex", WRAPS[wrap]
        self.n_nodes = math.prod(shape) if layout is None else int(layout.max()) + 1
        self.row_height = math.sqrt(0.75) if self.is_hex else 1.0
        self.periods = (float(shape[1] * self.wraps[1]), shape[0] * self.wraps[0] * self.row_height)
        self._last_spreader: tuple[tuple, Any] = (), None

    @property
    def identity(self) -> tuple:
        """A hashable value that equal topologies share."""
        return self.shape, self.kind, self.wrap, self.layout is None or self.layout.tobytes()

    @property
    def side(self) -> int:
        """The number of cells along the longer side."""
        return max(self.shape)

    @cached_property
    def cells(self) -> np.ndarray:
        """The node in each cell, or -1."""
        if self.layout is None:
            return np.arange(self.n_nodes, dtype=np.int32).reshape(self.shape)
        return self.layout

    @cached_property
    def node_cells(self) -> np.ndarray:
        """The flat index of each node's cell."""
        return np.argsort(self.cells, axis=None, kind="stable")[-self.n_nodes :]

    @cached_property
    def positions(self) -> np.ndarray:
        """The (x, y) of each node."""
        row, col = np.divmod(self.node_cells, self.shape[1])
        return np.column_stack([col + self._shift(row), row * self.row_height])

    @cached_property
    def touching(self) -> sparse.csr_array:
        """Which nodes share an edge or a corner."""
        if self.is_hex:
            return adjacency_of(self.link(1)[0])
        rows, halves = np.mgrid[-1:2, -2:3:2].reshape(2, -1)
        return adjacency_of(self._link_offsets(rows, halves)[0])

    def link(self, max_width: int) -> Links:
        """Return the neighbour table, its inverse, and each column's ring."""
        self._check_width((3 if self.is_hex else 2) * max_width * (max_width + 1))
        steps = np.arange(-max_width, max_width + 1)
        rows, halves = self._pair_up(steps, np.arange(2 * max_width, -2 * max_width - 1, -1))
        rings = self._separation(rows, halves).ring
        order = np.argsort(rings, kind="stable")[1 : np.count_nonzero(rings <= max_width)]
        return *self._link_offsets(rows[order], halves[order]), rings[order]

    def _table_pays(self, max_width: int) -> bool:
        """For more rings, a stencil is quicker: it runs along whole rows of the lattice."""
        return max_width <= 2

    def _spreader_by_offsets(
        self, neighborhood: Neighborhood, sigma: float, with_self: bool
    ) -> Spreader:
        wanted, (known, over_cells) = (neighborhood, sigma, with_self), self._last_spreader
        if wanted != known:  # a stream asks for the same one chunk after chunk
            over_cells = self._cell_spreader(*wanted)
            self._last_spreader = wanted, over_cells

        def spread(values: np.ndarray, workers: Workers) -> np.ndarray:
            if self.layout is not None:
                values = np.where(self.layout.reshape(-1, 1) >= 0, values[self.layout.ravel()], 0)
            out = over_cells(values.reshape(*self.shape, -1), workers).reshape(values.shape)
            return out if self.layout is None else out[self.node_cells]

        return spread

    def _cell_spreader(self, neighborhood: Neighborhood, sigma: float, with_self: bool) -> Spreader:
        """Return the quickest way to spread an array of (rows, cols, width)."""
        if not neighborhood.is_separable:
            rows, halves = self._pair_up(*self._steps_within(neighborhood, sigma))
            counts = (rows != 0) | (halves != 0) | with_self
            stencil = self._stencil(neighborhood, sigma, rows[counts], halves[counts])
            return partial(_by_fft_or_stencil, stencil, self.is_hex, self.wraps)
        if self.side > min(_SIDE_FOR_PRODUCTS * max(sigma, 1), _MOST_SIDE_FOR_PRODUCTS):
            return partial(
                apply_chains, self._stencil_chains(neighborhood, sigma, with_self), self.wraps
            )
        halves, (along, across) = np.arange(2 * self.side), self._steps_between_cells
        rows = halves[: self.side]
        both = map(
            np.append, self._separation(0 * halves, halves), self._separation(rows, 0 * rows)
        )
        weights = neighborhood.weights(sigma, Separation(*both))
        return partial(spread_by_products, weights[along], weights[len(halves) + across], with_self)

    @cached_property
    def _steps_between_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The half columns between any two columns, also of shifted rows, and the rows likewise."""
        rows, halves = np.arange(self.shape[0]), 2 * np.arange(self.shape[1])
        along = abs(np.arange(1 + self.is_hex)[:, None, None] + halves[:, None] - halves)
        across = abs(rows[:, None] - rows)
        along = np.minimum(along, 2 * len(halves) - along) if self.wraps[1] else along
        return along, np.minimum(across, len(rows) - across) if self.wraps[0] else across

    def reach(self, neighborhood: Neighborhood, sigma: float) -> Reach:
        """See `Topology.reach`. Offsets are read from a copy of the cells with a margin."""
        rows, halves = self._pair_up(*self._steps_within(neighborhood, sigma))
        stencil, cells = self._stencil(neighborhood, sigma, rows, halves), self.cells
        top, left = (
            int(np.abs(steps).max()) for steps in (stencil.row_steps, stencil.column_steps)
        )
        for margins, wraps in zip(np.diag([top, left]), self.wraps, strict=True):
            filling: dict = {"mode": "wrap"} if wraps else {"constant_values": -1}
            cells = np.pad(cells, np.column_stack([margins, margins]), **filling)
        offsets = (top + stencil.row_steps) * cells.shape[1] + left + stencil.column_steps
        row, col = np.divmod(self.node_cells, self.shape[1])

        def around(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            places = offsets[row[origins] % 2]
            places += (row[origins] * cells.shape[1] + col[origins])[:, None]
            return cells.take(places), stencil.weights

        return Reach(len(stencil.weights), around)

    def stepping(self, neighborhood: Neighborhood, widest_sigma: float) -> Stepping:
        """Describe the grid for the stochastic rule: a table of all offsets, from each parity."""
        n_rows, n_cols = self.shape
        parity, rows, cols = np.ogrid[: 1 + self.is_hex, 1 - n_rows : n_rows, 1 - n_cols : n_cols]
        halves = 2 * cols + ((parity + rows) % 2 - parity) * self.is_hex
        rows, halves = np.abs(rows), np.abs(halves)
        rows = np.minimum(rows, n_rows - rows) if self.wraps[0] else rows
        halves = np.minimum(halves, 2 * n_cols - halves) if self.wraps[1] else halves
        # Weights are computed for one quadrant only.
        quadrant_rows, quadrant_cols = np.divmod(np.arange(n_rows * n_cols), n_cols)
        quadrant = self._separation(
            quadrant_rows, 2 * quadrant_cols + quadrant_rows % 2 * self.is_hex
        )
        index = rows * n_cols + halves // 2
        window = Window(n_rows, n_cols, index[0].size * self.is_hex)
        return Stepping(self.cells.ravel(), quadrant, index.ravel(), window)

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """Return bilinear weights on a rectangle, and barycentric ones between hexagons."""
        points = self.fold(points.copy())
        inside = np.clip(points, self.positions.min(axis=0), self.positions.max(axis=0))
        x, y = np.where(self.periods, points, inside).T[:, :, None]
        y = y / self.row_height
        row = np.floor(y).astype(np.intp) + np.array([0, 0, 1, 1])
        col = np.floor(x - self._shift(row)).astype(np.intp) + np.array([0, 1, 0, 1])
        across, down = np.abs(x - col - self._shift(row)), np.abs(y - row)
        weights = (
            1 - np.maximum(down, across + down / 2) if self.is_hex else (1 - across) * (1 - down)
        )

        nodes = self._nodes_at(row, col)
        weights = np.where((nodes >= 0) & (weights > 1e-12), weights, 0)
        if (in_hole := ~weights.any(axis=1)).any():
            tree = KDTree(self.positions, boxsize=self.periods)
            nodes[in_hole, 0], weights[in_hole, 0] = tree.query(points[in_hole])[1], 1
        entries = weights.ravel(), np.maximum(nodes, 0).ravel(), 4 * np.arange(len(points) + 1)
        return sparse.csr_array(entries, shape=(len(points), self.n_nodes))

    def fold(self, points: np.ndarray) -> np.ndarray:
        """Bring points back onto the map, whose seams lie half a cell before the first nodes."""
        for axis, half_cell in enumerate((0.5, self.row_height / 2)):
            if period := self.periods[axis]:
                points[:, axis] -= period * np.floor((points[:, axis] + half_cell) / period)
        return points

    def _shift(self, row: np.ndarray) -> np.ndarray:
        return row % 2 * (0.5 * self.is_hex)

    def _pair_up(self, rows: np.ndarray, halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those combinations of steps that lead from a cell to a cell."""
        i, j = np.nonzero((halves + rows[:, None] * self.is_hex) % 2 == 0)
        return rows[i], halves[j]

    def _separation(self, rows: np.ndarray, halves: np.ndarray) -> Separation:
        rows, halves = np.abs(rows), np.abs(halves)
        if self.is_hex:
            return Separation(halves**2 / 4, rows**2 * 0.75, np.maximum(rows, (rows + halves) // 2))
        return Separation(halves**2 / 4, rows**2 * 1.0, rows + halves // 2)

    def _link_offsets(self, rows: np.ndarray, halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tables for these offsets. Of several that reach one node, the first counts."""
        targets = np.zeros((len(rows) + 1, 2), np.intp)  # led by the node itself
        targets[1:, 0] = rows % self.shape[0] if self.wraps[0] else rows
        targets[1:, 1] = halves % (2 * self.shape[1]) if self.wraps[1] else halves
        firsts = np.unique(targets, axis=0, return_index=True)[1]
        columns = firsts[firsts > 0] - 1
        forward, inverse = self._blank_tables(len(rows))
        row, col = np.divmod(self.node_cells, self.shape[1])
        for column, steps in zip(columns, column_steps(halves[columns]).T, strict=True):
            neighbors = self._nodes_at(row + rows[column], col + steps[row % 2])
            forward[:, column], linked = neighbors, np.flatnonzero(neighbors >= 0)
            inverse[neighbors[linked], column] = linked
        return forward, inverse

    def _nodes_at(self, row: np.ndarray, col: np.ndarray) -> np.ndarray:
        """Return the nodes in these cells, which may lie across a seam, or -1."""
        n_rows, n_cols = self.shape
        row, col = row % n_rows if self.wraps[0] else row, col % n_cols if self.wraps[1] else col
        is_inside = (row >= 0) & (row < n_rows) & (col >= 0) & (col < n_cols)
        return np.where(is_inside, self.cells.take(row * n_cols + col, mode="clip"), -1)

    def _steps_within(
        self, neighborhood: Neighborhood, sigma: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps in rows and in half columns that may have any weight."""
        reach = min(neighborhood.reach(sigma), self.side)
        rows = _steps(self.shape[0], self.wraps[0], int(reach / self.row_height) + 1)
        return rows, _steps(2 * self.shape[1], self.wraps[1], int(2 * reach) + 1)

    def _stencil(
        self, neighborhood: Neighborhood, sigma: float, rows: np.ndarray, halves: np.ndarray
    ) -> Stencil:
        weights = neighborhood.weights(sigma, self._separation(rows, halves))
        counts = weights > 0
        return Stencil(rows[counts], column_steps(halves[counts]), weights[counts])

    def _stencil_chains(
        self, neighborhood: Neighborhood, sigma: float, with_self: bool
    ) -> list[list[Stencil]]:
        """Express a separable neighbourhood as a sum of chains of stencils."""
        rows, halves = self._steps_within(neighborhood, sigma)
        stencil = partial(self._stencil, neighborhood, sigma)

        def product(rows: np.ndarray, halves: np.ndarray) -> list[Stencil]:
            """Go along the rows first, which leaves empty ones empty."""
            along, across = stencil(0 * halves, halves), stencil(rows, 0 * rows)
            # Odd half columns belong to odd row steps, so their parity is that of the other row.
            return [along._replace(column_steps=along.column_steps[::-1].copy()), across]

        # Odd row steps between hexagons go with odd half columns, and even ones with even ones.
        is_shifted, whole = (rows % 2 == 1) & self.is_hex, halves[halves % 2 == 0]
        chains = [product(rows[~is_shifted & ((rows != 0) | with_self)], whole)]
        if self.is_hex:
            chains.append(product(rows[is_shifted], halves[halves % 2 == 1]))
        if not with_self:
            chains.append([stencil(0 * whole[whole != 0], whole[whole != 0])])
        return chains


def _by_fft_or_stencil(
    stencil: Stencil, is_hex: bool, wraps: tuple[bool, bool], values: np.ndarray, workers: Workers
) -> np.ndarray:
    out = spread_by_fft(stencil, is_hex, wraps, values, workers)
    return apply_chains([[stencil]], wraps, values, workers) if out is None else out


def _steps(size: int, wraps: bool, reach: int) -> np.ndarray:
    """Return the steps of at most `reach` along an axis: each cell once, the short way round."""
    back, ahead = ((size - 1) // 2, size // 2) if wraps else (size - 1, size - 1)
    return np.arange(-min(back, reach), min(ahead, reach) + 1)
