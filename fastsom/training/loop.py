"""The one training loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastsom.data import Source
from fastsom.data.checks import NO_USABLE_ROW
from fastsom.limits import check_codebook_size
from fastsom.parallel import serial_blas
from fastsom.training.cmeans import cmeans
from fastsom.training.codebook import make_codebook
from fastsom.training.initialization import initialize
from fastsom.training.minibatch import minibatch
from fastsom.training.plan import auto_grid, make_plan
from fastsom.training.run import Run
from fastsom.training.settings import Settings
from fastsom.training.stochastic import stochastic
from fastsom.training.summary import Summary

OnEpoch = Callable[[Run], object]

# Each moves the codebook, and yields after each epoch the weighted sum of the BMUs' distances.
RULES: dict[str, Callable[[Run], Iterator[float]]] = {
    "cmeans": cmeans,
    "stochastic": stochastic,
    "minibatch": minibatch,
}


def train(source: Source, settings: Settings, on_epoch: OnEpoch = lambda run: False) -> Run:
    """Train a map on the rows of `source`.

    `on_epoch` is called before the first epoch and after each. It ends the run by returning True.
    """
    run = begin(source, settings, settings.make_rng())
    run.is_stopped = bool(on_epoch(run))
    epochs = RULES[settings.algorithm](run)
    while not (run.is_stopped or run.is_done):
        run.end_epoch(next(epochs))
        run.is_stopped = bool(on_epoch(run))
    return run


def begin(
    source: Source, settings: Settings, rng: np.random.Generator, least_nodes: int = 1
) -> Run:
    """Settle every "auto", and lay out the initial codebook."""
    if settings.batch_size is not None:
        source.in_any_order("batch_size")
    if settings.algorithm != "cmeans":
        source.in_any_order(f"algorithm={settings.algorithm!r}")
    with serial_blas():
        data = summarize(source, settings)
        metric, source = data.fit_metric(settings.metric), data.source
        if metric is not settings.metric:
            source = source.searched_by(replace(settings, metric=metric).opener, is_repeated=True)
        grid = settings.grid or auto_grid(data, least_nodes)
        check_codebook_size(len(grid), source.n_features)
        codebook = make_codebook(source, metric, len(grid), settings.algorithm)
        initialize(settings, data, grid, rng, codebook.values)
        codebook.settle()
        return Run(source, codebook, make_plan(settings, grid, data), rng)


def summarize(source: Source, settings: Settings) -> Summary:
    """Return the statistics of the rows as the metric sees them, or refuse rows of no use."""
    source = source.searched_by(settings.opener, is_repeated=True)
    if source.n_active == 0:
        raise ValueError(NO_USABLE_ROW)
    return Summary(source)
