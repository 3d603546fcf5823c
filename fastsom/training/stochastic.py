"""The stochastic rule, which the field calls the online map."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist

from fastsom.grid.topology import Stepping
from fastsom.kernels.distance import quick_tolerance
from fastsom.kernels.stochastic import read_tiles, train_steps
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.frame import spaced_rows
from fastsom.training.rule import Rule

_TABLES_AT_ONCE = 2**18  # entries; small maps compute the weights of many stages in one call
_VALUES_PER_CALL = 2**29  # Ctrl-C is seen only between calls


class Stochastic(Rule):
    """Each row in turn pulls its winner and the winner's neighbours towards itself."""

    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""
        plan, X, weights = self.plan, self.rows.values, self.weights
        stepping = plan.grid._topology.stepping(plan.neighborhood, plan.sigmas.max())
        state = self._make_state(stepping)
        tiles, cell_nodes = state[:2]
        tables, n_stages = self._tables(stepping, tiles.dtype), plan.rates.shape[1]
        most_steps = max(1, _VALUES_PER_CALL // (tiles.size + 2048))

        for rates, order in zip(plan.rates.tolist(), self._orders(), strict=False):
            error = 0.0
            for stage, rate in enumerate(rates):
                table, stop = next(tables), (stage + 1) * len(order) // n_stages
                for first in range(stage * len(order) // n_stages, stop, most_steps):
                    steps = order[first : min(first + most_steps, stop)]
                    error += train_steps(X, weights, steps, rate, table, stepping.walker, state)
            read_tiles(tiles, cell_nodes, self.codebook)
            yield error

    def _working_precision(self) -> type:
        """Return float32 only where it resolves the steps, which freeze far from the origin."""
        X = self.rows.values
        if X.dtype != np.float32:
            return np.float64
        sample = spaced_rows(X, 64)
        gaps = np.sort(pdist(sample, "chebyshev"))
        gaps = gaps[gaps > 0]
        grain = gaps[len(gaps) // 50] if len(gaps) else 0.0
        magnitude = max(np.abs(sample).max(), np.abs(self.codebook).max())
        return np.float32 if 1e-10 < grain < 1e10 and magnitude < 1024 * grain else np.float64

    def _make_state(self, stepping: Stepping) -> tuple:
        """Lay out the nodes and the scratch arrays as `train_steps` reads them."""
        dtype, n_features = np.dtype(self._working_precision()), self.codebook.shape[1]
        n_tiles, width = -(-len(stepping.cell_nodes) // LANES), n_features + n_features % 2
        cell_nodes = np.full(n_tiles * LANES, -1, np.int32)
        cell_nodes[: len(stepping.cell_nodes)] = stepping.cell_nodes

        tiles = aligned_empty((n_tiles, width, LANES), dtype)
        tiles[:, n_features:] = 0
        tiles[:, :n_features] = self.codebook[cell_nodes].reshape(n_tiles, LANES, -1).swapaxes(1, 2)
        floors, distances, pulls = aligned_empty((3, (n_tiles + 1) * LANES), dtype)
        floors[:-LANES], pulls[:] = np.where(cell_nodes < 0, np.inf, 0), 0
        buffers, tolerance = np.zeros((3, width), dtype), quick_tolerance(width, dtype)
        arrays = tiles, cell_nodes, floors, distances, pulls, buffers
        return *arrays, stepping.window, self.rows.is_cosine, tolerance

    def _tables(self, stepping: Stepping, dtype: np.dtype) -> Iterator[np.ndarray]:
        """Yield each stage's weights, with room for a vector that reads past their end."""
        sigmas, size = self.plan.sigmas.reshape(-1, 1), len(stepping.table_index)
        index = np.append(stepping.table_index, np.zeros(LANES, np.intp))
        count = max(1, _TABLES_AT_ONCE // size)
        for first in range(0, len(sigmas), count):
            weights = self.plan.neighborhood.weights(
                sigmas[first : first + count], stepping.separation
            )
            yield from weights.astype(dtype).take(index, axis=1)[:, :size]
