"""Any graph as a grid: ring and distance are both the number of hops."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from fastsom.grid.neighborhood import Neighborhood, Separation
from fastsom.grid.topology import Links, Reach, Spreader, Stepping, Topology
from fastsom.kernels.graph import (
    FAR_HOPS,
    FEW_HOPS,
    Walker,
    count_rings,
    link_rings,
    list_within,
    spread_by_hops,
    tabulate_hops,
)
from fastsom.kernels.neighborhood import Window
from fastsom.parallel import Workers

_N_PIVOTS = 32
_MOST_TABLED_NODES = 2**13  # their hops take 64 MB
_MOST_LINKS = 2**22  # their tables take at most 64 MB
_NO_TABLE = np.empty((0, 0), np.uint8)


class Graph(Topology):
    """Nodes joined by a symmetric boolean `adjacency` in canonical CSR form, without loops."""

    def __init__(self, adjacency: sparse.csr_array, positions: np.ndarray | None) -> None:
        self.adjacency, self.given_positions = adjacency, positions
        self.n_nodes = adjacency.shape[0]

    @property
    def identity(self) -> tuple:
        """A hashable value that equal topologies share."""
        arrays = self.adjacency.indptr, self.adjacency.indices, self.given_positions
        return tuple(array is None or array.tobytes() for array in arrays)

    @property
    def touching(self) -> sparse.csr_array:
        """Which nodes share an edge."""
        return self.adjacency

    @cached_property
    def side(self) -> int:
        """The number of nodes on the longest shortest path found from the pivots."""
        return int(self._hops_from_pivots().max()) + 1

    @cached_property
    def positions(self) -> np.ndarray:
        """The given positions, or a drawing by pivot MDS with edges of mean length 1."""
        if self.given_positions is not None:
            return self.given_positions
        hops = self._hops_from_pivots()
        squared = np.where(hops < 0, hops.max() + 2, hops) ** 2
        centred = squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        positions = np.zeros((self.n_nodes, 2))
        positions[:, : len(axes)] = (axes[:2] * np.sqrt(spreads[:2, None])).T
        positions[:, np.ptp(positions, axis=0) < 1e-6 * np.ptp(positions)] = 0  # a path is a line
        heads, tails = self.adjacency.nonzero()
        total = np.linalg.norm(positions[heads] - positions[tails], axis=1).sum()
        return (positions - positions.min(axis=0)) * (len(heads) / total if total > 0 else 1)

    def link(self, max_width: int) -> Links:
        """Return the neighbour table, its inverse, and each column's ring."""
        # A greedy colouring of a ring's pairs needs fewer columns than this.
        room = 2 * self._widest_rings(max_width)
        self._check_width(int(room.sum()))
        forward, inverse = self._blank_tables(int(room.sum()))
        link_rings(self._walker(_NO_TABLE), np.cumsum(room) - room, forward, inverse)
        is_used = (forward >= 0).any(axis=0)
        rings = np.repeat(np.arange(len(room)), room)
        return forward.compress(is_used, 1), inverse.compress(is_used, 1), rings[is_used]

    def _table_pays(self, max_width: int) -> bool:
        """A table always beats a walk, but around a hub it would have K x K entries."""
        return self.n_nodes * self._widest_rings(max_width).sum() <= _MOST_LINKS

    def _widest_rings(self, max_width: int) -> np.ndarray:
        """Return the most nodes that any node has in each ring, with 0 for ring 0."""
        widest = np.zeros(min(max_width, self.n_nodes) + 1, np.intp)
        count_rings(self._walker(_NO_TABLE), widest)
        return widest

    def _spreader_by_offsets(
        self, neighborhood: Neighborhood, sigma: float, with_self: bool
    ) -> Spreader:
        weights = neighborhood.weights(sigma, self._separation(neighborhood, sigma))
        weights[0] = with_self
        table = self._hop_table if len(weights) - 1 > FEW_HOPS else _NO_TABLE

        def spread(values: np.ndarray, workers: Workers) -> np.ndarray:
            out = np.zeros_like(values)

            def task(start: int, stop: int) -> None:
                spread_by_hops(self._walker(table), weights, values, out, start, stop)

            n_reached = min(self.n_nodes, 2 * len(weights) ** 2)
            workers.run(task, self.n_nodes, n_reached * (10 + 0.2 * values.shape[1]))
            return out

        return spread

    def reach(self, neighborhood: Neighborhood, sigma: float) -> Reach:
        """See `Topology.reach`."""
        by_hops = neighborhood.weights(sigma, self._separation(neighborhood, sigma))
        size = min(1 + int(self._widest_rings(len(by_hops) - 1).sum()), self.n_nodes)

        def around(origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nodes = np.full((len(origins), size), -1, np.int32)
            weights = np.zeros(nodes.shape)
            list_within(self._walker(_NO_TABLE), by_hops, origins, nodes, weights)
            return nodes, weights

        return Reach(size, around)

    def stepping(self, neighborhood: Neighborhood, widest_sigma: float) -> Stepping:
        """Describe the grid for the stochastic rule: a table by hop count."""
        separation = self._separation(neighborhood, widest_sigma)
        nodes = np.arange(self.n_nodes, dtype=np.int32)
        return Stepping(nodes, separation, separation.ring, Window())

    def interpolation(self, points: np.ndarray) -> sparse.csr_array:
        """Return inverse squared distances to the nearest node and those that touch it."""
        nearest = KDTree(self.positions).query(points)[1]
        weights = (self.adjacency + sparse.eye_array(self.n_nodes, format="csr"))[nearest]
        point, node = weights.nonzero()
        weights.data = 1 / (((points[point] - self.positions[node]) ** 2).sum(axis=1) + 1e-30)
        return weights

    def walker(self) -> Walker:
        """Return a new walker for `fastsom.kernels.graph`."""
        return self._walker(self._hop_table)

    def _walker(self, table: np.ndarray) -> Walker:
        hops, reached = np.full(self.n_nodes, -1, np.int32), np.empty(self.n_nodes, np.int32)
        return Walker(self.adjacency.indptr, self.adjacency.indices, hops, reached, table)

    @cached_property
    def _hop_table(self) -> np.ndarray:
        """The hops between all nodes, if they are few and no path is too long for a byte."""
        if self.n_nodes > _MOST_TABLED_NODES or self.side >= FAR_HOPS:
            return _NO_TABLE
        table = np.full((self.n_nodes, self.n_nodes), FAR_HOPS, np.uint8)

        def task(start: int, stop: int) -> None:
            tabulate_hops(self._walker(_NO_TABLE), table, start, stop)

        Workers(1).run(task, self.n_nodes, 2 * self.adjacency.nnz)
        return _NO_TABLE if (table == FAR_HOPS - 1).any() else table

    def _separation(self, neighborhood: Neighborhood, sigma: float) -> Separation:
        hops = np.arange(int(min(neighborhood.reach(sigma), self.n_nodes - 1)) + 1)
        return Separation(hops**2.0, 0.0 * hops, hops)

    def _hops_from_pivots(self) -> np.ndarray:
        """Return the hops to all nodes (-1 if cut off) from a few that are far from each other."""
        hops, nearest = [], np.full(self.n_nodes, np.inf)
        for _ in range(min(_N_PIVOTS, self.n_nodes)):
            hops.append(csgraph.dijkstra(self.adjacency, indices=nearest.argmax(), unweighted=True))
            nearest = np.minimum(nearest, hops[-1])
        return np.nan_to_num(hops, posinf=-1)
