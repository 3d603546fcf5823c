"""The neighbourhood function for one BMU at a time, as `fastsom.kernels.neighborhood` reads it."""

from collections.abc import Iterator

import numpy as np

from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.training.plan import Plan

_TABLES_AT_ONCE = 2**18  # entries; small maps compute the weights of many stages in one call


class NeighborhoodTables:
    """The grid's cells, and tables of weights for the plan's values of sigma."""

    def __init__(self, plan: Plan) -> None:
        self._neighborhood, self.topology = plan.neighborhood, plan.grid._topology
        self._stepping = self.topology.stepping(plan.neighborhood, plan.sigmas.max())
        self.cell_nodes, self.window = self._stepping.cell_nodes, self._stepping.window
        self.node_cells = np.argsort(self.cell_nodes, kind="stable")[-len(plan.grid) :]
        # A window's rows are those of the table of all offsets, and so longer than the lattice's.
        gaps = self.node_cells // (self.window.n_cols or 1) * max(self.window.n_cols - 1, 0)
        self.places = (self.node_cells + gaps).astype(np.uintp)

    def tables(self, sigmas: np.ndarray, dtype: np.dtype) -> Iterator[np.ndarray]:
        """Yield each sigma's weights, and then `LANES` more for a vector that reads past them."""
        separation, size = self._stepping.separation, len(self._stepping.table_index)
        index = np.append(self._stepping.table_index, np.zeros(LANES, np.intp))
        count = max(1, _TABLES_AT_ONCE // size)
        for first in range(0, sigmas.size, count):
            weights = self._neighborhood.weights(
                sigmas.reshape(-1, 1)[first : first + count], separation
            )
            yield from weights.astype(dtype).take(index, axis=1)

    def blank(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Return `count` rows of zeros, with a value for each cell and room for whole vectors."""
        rows = aligned_empty((count, (len(self.cell_nodes) // LANES + 2) * LANES), dtype)
        rows[:] = 0
        return rows
