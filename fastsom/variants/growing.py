"""A map that finds its own size and outline."""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from fastsom.base import FitPredictMixin, State, run_state
from fastsom.compat import Interval, StrOptions
from fastsom.data import Source
from fastsom.data.source import Entry
from fastsom.grid import Grid
from fastsom.limits import MAX_NODES, check_table_size
from fastsom.parallel import serial_blas
from fastsom.search import Searcher
from fastsom.search.lookups import bmus, count_hits
from fastsom.training.loop import summarize, train
from fastsom.training.monitor import Watch
from fastsom.training.plan import MOST_UNSAMPLED, auto_grid
from fastsom.training.run import History, Run
from fastsom.training.settings import Settings
from fastsom.training.summary import Summary
from fastsom.variants.base import Variant, has_auto_sigma
from fastsom.variants.growth import grow

_ROUND_EPOCHS = 3
_ROUND_SIGMAS = (1.0, 0.4)
_ROUND_ROWS, _ROUND_ROWS_PER_NODE = 4096, 12  # of the sample, while the map still grows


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
        for the gaussian ``sigma="auto"`` falls from 1 to 0.4. With more than 25,000 rows, such
        rounds read a sample until the map has its size.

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
    _has_rounds = True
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

    def _train(self, source: Source, y: Any, settings: Settings, watch: Watch) -> State:
        takes_samples = settings.takes_samples
        data, settings = summarize(source, settings.with_auto_epochs(_ROUND_EPOCHS))
        most, past = self._checked_limit(settings.grid, data), dict[str, np.ndarray]()
        if has_auto_sigma(settings):
            settings = replace(settings, sigma=_ROUND_SIGMAS)

        def history_with(run: Run) -> History:
            latest = run.history | {"n_nodes": np.full(run.n_epochs, len(run.plan.grid))}
            return {name: np.append(past.get(name, it[:0]), it) for name, it in latest.items()}

        def describe(run: Run) -> State:
            history = history_with(run)
            return run_state(run) | {"history_": history, "n_epochs_": len(history["shift"])}

        takes_samples = takes_samples and data.n_samples > MOST_UNSAMPLED
        while True:
            assert settings.grid is not None
            rows, size = data.source, max(_ROUND_ROWS_PER_NODE * len(settings.grid), _ROUND_ROWS)
            if takes_samples and len(settings.grid) < most and size < data.n_samples:
                rows = Summary(rows, size).as_source()
            run = train(rows, settings, partial(watch, describe))
            codebook, is_whole = run.codebook.export(), rows is data.source
            if len(codebook) >= most or run.n_epochs == 0 or run.is_stopped:
                find = partial(bmus, codebook)
                labels = (run.source if is_whole else data.source).map(find, Entry(np.int32))
                return describe(run) | {"labels_": labels}
            labels = run.labels_and_hits()[0]
            errors = run.source.reduce(partial(_node_errors, codebook), np.add, labels)
            is_good = errors.sum() <= self.error_threshold * run.source.total_weight
            if is_good and is_whole:
                return describe(run) | {"labels_": labels}
            past, settings = history_with(run), replace(settings, init=codebook, n_init=1)
            if is_good:  # only all rows can tell, so the same grid is trained on them
                takes_samples = False
                continue
            count = min(max(math.ceil(self.growth * len(codebook)), 1), most - len(codebook))
            grid, codebook = grow(run.plan.grid, codebook, errors, count)
            settings = replace(settings, grid=grid, init=codebook)

    def _checked_limit(self, grid: Any, data: Summary) -> int:
        """Return the most nodes that the map may grow to."""
        if grid.shape is None or grid.wrap is not None:
            raise ValueError(f"{grid} has no border to grow at. Use a lattice that does not wrap.")
        if isinstance(self.max_nodes, str):
            with serial_blas():
                return len(auto_grid(data))
        if self.max_nodes < len(grid):
            raise ValueError(
                f"max_nodes={self.max_nodes} is less than the {len(grid)} nodes of the start. "
                "Raise it, or use a smaller grid."
            )
        check_table_size("codebook", self.max_nodes, data.n_features, "Use a smaller max_nodes.")
        return self.max_nodes


def _node_errors(
    codebook: np.ndarray, searcher: Searcher, weights: np.ndarray | None, labels: np.ndarray
) -> np.ndarray:
    """Return the weighted sum of the distances of each node's rows."""
    distances = searcher.distances(codebook, labels[:, None]).ravel()
    return count_hits(labels, distances if weights is None else weights * distances, len(codebook))
