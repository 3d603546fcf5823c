"""The parameters that training heeds."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastsom.data.checks import check_grid
from fastsom.data.source import Opener
from fastsom.grid import Grid, Neighborhood
from fastsom.search import Metric, make_searcher, search_rows


@dataclass(frozen=True)
class Settings:
    """The checked parameters of `fastsom.SOM`. A `grid` of None is automatic."""

    grid: Grid | None
    metric: Metric
    neighborhood: Neighborhood
    algorithm: str
    sigma: Any
    learning_rate: Any
    schedule: str
    adjust_ratio: float
    leave_one_out: str | bool
    init: Any
    init_scale: float
    n_init: Any
    skip_remote: str | bool
    n_epochs: Any
    tol: float
    batch_size: int | None
    shuffle: bool
    random_state: Any
    rows_are_nodes: bool = False  # and so are not cut to yes and no under a boolean metric

    @classmethod
    def of(cls, som: Any) -> Self:
        """Return the settings of an estimator whose parameters have the right types."""
        if som.algorithm == "stochastic" and som.batch_size is not None:
            raise ValueError(
                "algorithm='stochastic' updates after each row and takes no batch_size. "
                "Leave batch_size at None, or use algorithm='minibatch'."
            )
        parsed: dict[str, Any] = {
            "grid": None if is_auto(som.grid) else check_grid(som.grid),
            "metric": Metric.checked(som.metric, som.metric_params),
            "neighborhood": Neighborhood(som.neighborhood, som.max_width, som.ring_decay),
        }
        given = {it.name: getattr(som, it.name) for it in fields(cls) if hasattr(som, it.name)}
        return cls(**given | parsed)

    @property
    def skips_remote(self) -> bool:
        """Whether remote rows get no weight. With "auto", k-means and a given start stay exact."""
        if is_auto(self.skip_remote):
            return self.neighborhood.last_ring > 0 and isinstance(self.init, str)
        return bool(self.skip_remote)

    @property
    def takes_samples(self) -> bool:
        """Whether early epochs may read a sample of the rows."""
        is_batch = self.algorithm == "cmeans" and self.batch_size is None
        return is_batch and is_auto(self.n_epochs) and self.neighborhood.last_ring > 0

    def with_auto_epochs(self, count: int) -> Self:
        """Return the settings in which "auto" means so many full epochs of cmeans."""
        if self.algorithm == "cmeans" and is_auto(self.n_epochs):
            return replace(self, n_epochs=count)
        return self

    @property
    def opener(self) -> Opener:
        """What turns a block of the training rows into a searcher."""
        return partial(make_searcher if self.rows_are_nodes else search_rows, self.metric)

    def make_rng(self, n_epochs: int = 0) -> np.random.Generator:
        """Return the random numbers for the training that follows `n_epochs`."""
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        return np.random.default_rng([*seed, n_epochs] if n_epochs else seed)


def is_auto(setting: Any) -> bool:
    """Return whether a parameter whose only string is "auto" has that value."""
    return isinstance(setting, str)
