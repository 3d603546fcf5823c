"""What the rest of the library needs from a lattice or a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastsom.grid.neighborhood import Neighborhood, Separation
from fastsom.kernels.graph import Walker
from fastsom.kernels.neighborhood import Window
from fastsom.kernels.reduce import spread_by_neighbors
from fastsom.limits import check_table_size
from fastsom.parallel import Workers

Spreader = Callable[[np.ndarray, Workers], np.ndarray]
Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # N, N_inv, and the ring of each column


class Stepping(NamedTuple):
    """The grid as `fastsom.kernels.neighborhood` reads it.

    The kernel's table of weights is those of `separation`, taken at `table_index`.
    """

    cell_nodes: np.ndarray
    separation: Separation
    table_index: np.ndarray
    window: Window


class Reach(NamedTuple):
    """Lists the neighbourhoods of a few nodes at a time, since all of them may take K x K entries.

    ``around(origins)`` returns `size` nodes or -1 for each origin, and their weights h.
    """

    size: int
    around: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Topology(ABC):
    """The geometry behind a `Grid`."""

    n_nodes: int
    periods: tuple[float, float] = (0.0, 0.0)  # along x and y; 0 where the axis does not wrap

    @property
    @abstractmethod
    def identity(self) -> tuple:
        """A hashable value that equal topologies share."""

    @property
    @abstractmethod
    def positions(self) -> np.ndarray:
        """The (x, y) of each node."""

    @property
    @abstractmethod
    def side(self) -> int:
        """The number of nodes along the longer side."""

    @property
    @abstractmethod
    def touching(self) -> sparse.csr_array:
        """Which nodes touch which, with sorted indices."""

    @abstractmethod
    def link(self, max_width: int) -> Links:
        """Return the neighbour table, its inverse, and each column's ring."""

    def spreader(self, neighborhood: Neighborhood, sigma: float, with_self: bool) -> Spreader:
        """Return the function that gives each node v the sum of ``h(u, v) * values[u]``.

        The last column of `values` is a mass: a node where it is zero holds only zeros.
        """
        width = neighborhood.last_ring
        links = self._links_if_quick(int(width)) if neighborhood.kind == "geometric" else None
        if links is None:
            return self._spreader_by_offsets(neighborhood, sigma, with_self)
        _, N_inv, rings = links
        W = float(neighborhood.ring_decay) ** rings

        def spread(values: np.ndarray, workers: Workers) -> np.ndarray:
            out = np.empty_like(values)
            task = partial(spread_by_neighbors, N_inv, W, 1.0 * with_self, values, out)
            workers.run(task, self.n_nodes, (1 + len(W)) * (2 + 0.15 * values.shape[1]))
            return out

        return spread

    def _links_if_quick(self, max_width: int) -> Links | None:
        """Return `link`, made once, if spreading through it is quicker than through offsets."""
        if max_width not in self._links:
            self._links[max_width] = self.link(max_width) if self._table_pays(max_width) else None
        return self._links[max_width]

    @cached_property
    def _links(self) -> dict[int, Links | None]:
        return {}

    @abstractmethod
    def _table_pays(self, max_width: int) -> bool: ...

    @abstractmethod
    def _spreader_by_offsets(
        self, neighborhood: Neighborhood, sigma: float, with_self: bool
    ) -> Spreader:
        """Return a `spreader` that needs no table with a row for each node."""

    @abstractmethod
    def reach(self, neighborhood: Neighborhood, sigma: float) -> Reach:
        """Return the nodes that each node pulls, itself included."""

    @abstractmethod
    def stepping(self, neighborhood: Neighborhood, widest_sigma: float) -> Stepping:
        """Describe the grid for the stochastic rule."""

    @abstractmethod
    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """Return unnormalised weights of the nodes at each (x, y), one row for each point."""

    def fold(self, points: np.ndarray) -> np.ndarray:
        """Bring points that crossed a seam back onto the map, in place."""
        return points

    def walker(self) -> Walker | None:
        """Return a new walker for `fastsom.kernels.graph`, if this is a graph."""
        return None

    @cached_property
    def surroundings(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node and then those that touch it, and the (x, y) steps to them the short way round.

        Rows are padded with -1, and an extra last row of -1 stands for "no node".
        """
        indptr, indices = self.touching.indptr, self.touching.indices
        counts = np.diff(indptr)
        remedy = "Use a graph in which no node has so many edges."
        check_table_size("table of touching nodes", self.n_nodes, int(counts.max()), remedy)
        nodes = np.full((self.n_nodes + 1, 1 + counts.max()), -1, np.int32)
        owners = np.repeat(np.arange(self.n_nodes), counts)
        nodes[:-1, 0] = np.arange(self.n_nodes)
        nodes[owners, 1 + np.arange(len(indices)) - indptr[owners]] = indices
        steps = self.positions[nodes] - self.positions[nodes[:, :1]]
        for axis, period in enumerate(self.periods):
            if period:
                steps[:, :, axis] -= period * np.rint(steps[:, :, axis] / period)
        return nodes, steps

    def _check_width(self, n_columns: int) -> None:
        check_table_size("neighbour table", self.n_nodes, n_columns, "Use a smaller max_width.")

    def _blank_tables(self, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        forward = np.full((self.n_nodes, n_columns), -1, np.int32)
        return forward, forward.copy()


def adjacency_of(table: np.ndarray) -> sparse.csr_array:
    """Return a neighbour table as a boolean matrix."""
    table = np.sort(table, axis=1)
    is_linked = table >= 0
    indptr = np.append(0, np.cumsum(is_linked.sum(axis=1))).astype(np.int32)
    links = np.ones(indptr[-1], bool)
    return sparse.csr_array((links, table[is_linked], indptr), shape=(len(table), len(table)))
