"""A map that finds its own size and outline."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from fastsom.base import FitPredictMixin, State
from fastsom.grid import Grid
from fastsom.limits import MAX_NODES, check_table_size
from fastsom.parallel import serial_blas
from fastsom.rows import Rows
from fastsom.rows.base import count_wins
from fastsom.som import SOM
from fastsom.training.plan import auto_grid
from fastsom.training.summary import Summary
from fastsom.validation import check_grid
from fastsom.variants.base import Variant, has_auto_sigma, state_of
from fastsom.variants.growth import grow
from fastsom.variants.relay import Relay

_ROUND_EPOCHS = 3
_ROUND_SIGMAS = (1.0, 0.4)


class GrowingSOM(FitPredictMixin, Variant):
    """A map that starts small, and adds nodes at its border where the error is high.

    Training goes in rounds. Each trains the map as `SOM` does, from where the last one left it.

    Parameters
    ----------
    grid : (rows, cols) or Grid, default=(2, 2)
        The start: a rectangular or hexagonal lattice that does not wrap.
    max_nodes : "auto" or int, default="auto"
        Stop at this many nodes. "auto" is about ``5 * sqrt(n_samples)``, at most 2,500.
    error_threshold : float, default=0.0
        Stop once the quantization error is at most this.
    growth : float, default=0.5
        The share by which a round enlarges the map, by one node at least.
    **params
        The keywords of `SOM`, which hold for each round. For cmeans ``n_epochs="auto"`` is 3, and
        for the gaussian ``sigma="auto"`` falls from 1 to 0.4.

    Attributes
    ----------
    grid_ : Grid
        From `Grid.from_layout`, with the nodes numbered in the order of their birth.
    history_ : dict of ndarray, each of shape (n_epochs_,)
        As for `SOM`, over all rounds, and with "n_nodes".
    codebook_, labels_, n_epochs_, n_features_in_, feature_names_in_
        As for `SOM`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> len(GrowingSOM(max_nodes=50).fit(load_digits().data).grid_)
    50
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "grid": [tuple, list, np.ndarray, Grid],
        "max_nodes": [StrOptions({"auto"}), Interval(Integral, 1, MAX_NODES, closed="both")],
        "error_threshold": [Interval(Real, 0, None, closed="left")],
        "growth": [Interval(Real, 0, 1, closed="both")],
    }
    labels_: np.ndarray

    def __init__(
        self,
        grid: tuple[int, int] | Grid = (2, 2),
        *,
        max_nodes: str | int = "auto",
        error_threshold: float = 0.0,
        growth: float = 0.5,
        **params: Any,
    ) -> None:
        super().__init__(grid, **params)
        self.max_nodes = max_nodes
        self.error_threshold = error_threshold
        self.growth = growth

    def _learn(self, rows: Rows, y: Any, weights: np.ndarray | None, relay: Relay) -> State:
        som, past = self._som(), dict[str, np.ndarray]()
        most = self._checked_limit(check_grid(som.grid), rows, weights)
        if has_auto_sigma(som):
            som.set_params(sigma=_ROUND_SIGMAS)
        if som.algorithm == "cmeans" and isinstance(som.n_epochs, str):
            som.set_params(n_epochs=_ROUND_EPOCHS)

        def describe(som: SOM) -> State:
            latest = som.history_ | {"n_nodes": np.full(som.n_epochs_, len(som.grid_))}
            history = {name: np.append(past.get(name, it[:0]), it) for name, it in latest.items()}
            return state_of(som) | {"history_": history, "n_epochs_": len(history["shift"])}

        while True:
            state = relay.fit(som, rows.values, weights, describe) | {"labels_": som.labels_}
            n_nodes, past = len(som.grid_), state["history_"]
            if n_nodes >= most or som.n_epochs_ == 0 or relay.is_stopped:
                return state
            distances = som._rows(rows.values).distances(som.codebook_, som.labels_[:, None])
            counted = (som.labels_ >= 0) * (1.0 if weights is None else weights)
            errors = count_wins(som.labels_, counted * distances.ravel(), n_nodes)
            if errors.sum() <= self.error_threshold * counted.sum():
                return state
            count = min(max(math.ceil(self.growth * n_nodes), 1), most - n_nodes)
            grid, codebook = grow(som.grid_, som.codebook_, errors, count)
            som = SOM(**som.get_params(deep=False) | {"grid": grid, "init": codebook})

    def _checked_limit(self, grid: Grid, rows: Rows, weights: np.ndarray | None) -> int:
        """Return the most nodes that the map may grow to."""
        if grid.shape is None or grid.wrap is not None:
            raise ValueError(f"{grid} has no border to grow at. Use a lattice that does not wrap.")
        if isinstance(self.max_nodes, str):
            with serial_blas():
                return len(auto_grid(Summary(rows, weights)))
        if self.max_nodes < len(grid):
            raise ValueError(
                f"max_nodes={self.max_nodes} is less than the {len(grid)} nodes of the start. "
                "Raise it, or use a smaller grid."
            )
        check_table_size("codebook", self.max_nodes, rows.n_features, "Use a smaller max_nodes.")
        return self.max_nodes
