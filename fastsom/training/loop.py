"""The one training loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastsom.data import MemorySource, Source
from fastsom.data.checks import NO_USABLE_ROW
from fastsom.limits import check_codebook_size
from fastsom.parallel import serial_blas
from fastsom.search.scatter import SAMPLE_ROWS, Scatter
from fastsom.training.cmeans import cmeans
from fastsom.training.codebook import make_codebook
from fastsom.training.initialization import initialize
from fastsom.training.minibatch import minibatch
from fastsom.training.plan import auto_grid, auto_size, make_plan
from fastsom.training.remote import Outline, can_be_remote, without_remote
from fastsom.training.restarts import count_starts, distortion_of, starts
from fastsom.training.run import Run
from fastsom.training.sampling import Samples, pool_size
from fastsom.training.settings import Settings, is_auto
from fastsom.training.stochastic import stochastic
from fastsom.training.summary import Summary

OnEpoch = Callable[[Run], object]

# A later start must lower the distortion by this share. So rounding never chooses between a map and
# its mirror image, and the default map does not jump between near equals as the data changes.
_LEAST_GAIN, _LEAST_AUTO_GAIN = 1e-4, 0.03

# Each moves the codebook, and yields after each epoch the weighted sum of the BMUs' distances.
RULES: dict[str, Callable[[Run], Iterator[float]]] = {
    "cmeans": cmeans,
    "stochastic": stochastic,
    "minibatch": minibatch,
}


def _never_stop(run: Run) -> bool:
    return False


def train(source: Source, settings: Settings, on_epoch: OnEpoch = _never_stop) -> Run:
    """Train a map on the rows of `source`.

    `on_epoch` is called before the first epoch and after each. It ends the run by returning True.
    Of several starts, it sees only the best, which is trained once more for that.
    """
    data, settings = summarize(source, settings)
    if (count := count_starts(settings, data)) > 1:
        settings = _best_start(data, settings, count)
    run = begin(data, settings, settings.make_rng())
    del data  # its sample may be large
    return _complete(run, on_epoch)


def summarize(source: Source, settings: Settings) -> tuple[Summary, Settings]:
    """Return the rows that count, as the metric sees them, and the settings with its scale."""
    if settings.batch_size is not None:
        source.in_any_order("batch_size")
    if settings.algorithm != "cmeans":
        source.in_any_order(f"algorithm={settings.algorithm!r}")
    source = source.searched_by(settings.opener, is_repeated=True)
    seeks_remote = settings.skips_remote and can_be_remote(settings.metric)
    check_codebook_size(len(settings.grid or ()), source.n_features)  # before any pass
    is_large = not isinstance(source, MemorySource)
    outline = Outline.of(source) if seeks_remote and is_large else None
    if source.n_active == 0:
        raise ValueError(NO_USABLE_ROW)
    n_nodes = len(settings.grid or ()) or round(auto_size(source.n_samples))
    check_codebook_size(n_nodes, source.n_features)
    data = Summary(source, pool_size=pool_size(source, settings, n_nodes))
    if seeks_remote and (outline is None or outline.may_have_remote(data)):
        data = without_remote(data, settings.metric)
    if (metric := data.fit_metric(settings.metric)) is not settings.metric:
        settings = replace(settings, metric=metric)
        data = data.of(data.source.searched_by(settings.opener, is_repeated=True))
    return data, replace(settings, skip_remote=False)


def begin(
    data: Summary,
    settings: Settings,
    rng: np.random.Generator,
    least_nodes: int = 1,
    is_trial: bool = False,
) -> Run:
    """Settle every "auto", and lay out the initial codebook."""
    with serial_blas():
        grid = settings.grid or auto_grid(data, least_nodes)
        check_codebook_size(len(grid), data.n_features)
        codebook = make_codebook(data.source, settings.metric, len(grid), settings.algorithm)
        initialize(settings, data, grid, rng, codebook.values)
        codebook.settle()
        run = Run(data.source, codebook, make_plan(settings, grid, data), rng)
    has_use_for_pool = run.plan.is_sampled or not isinstance(data.source, MemorySource)
    if data.pool_size and run.plan.n_epochs and has_use_for_pool:
        run.samples = Samples(data, run.plan, is_trial)
    if Scatter.suits(settings.metric, data.n_features):
        run.scatter_rows = Summary(data.as_source(), SAMPLE_ROWS).as_source()
    return run


def _complete(run: Run, on_epoch: OnEpoch) -> Run:
    run.is_stopped = bool(on_epoch(run))
    epochs = RULES[run.plan.algorithm](run)
    while not (run.is_stopped or run.is_done):
        run.end_epoch(next(epochs))
        run.is_stopped = bool(on_epoch(run))
    return run


def _best_start(data: Summary, settings: Settings, count: int) -> Settings:
    with serial_blas():
        candidates = starts(settings, data, settings.grid or auto_grid(data), count)
    runs = (
        _complete(begin(data, it, it.make_rng(), is_trial=True), _never_stop) for it in candidates
    )
    means = np.array(list(map(distortion_of, runs)))
    gain = _LEAST_AUTO_GAIN if is_auto(settings.n_init) else _LEAST_GAIN
    return candidates[np.argmax(means <= means.min() * (1 + gain))]
