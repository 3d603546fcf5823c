"""Several starts of one fit, of which the one that ends with the least distortion is kept."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastsom.data.source import mean_over
from fastsom.grid import Grid
from fastsom.search import EUCLIDEAN, make_searcher
from fastsom.search.lookups import distortions
from fastsom.training.plan import SMALL_MAP, auto_sigma
from fastsom.training.run import Run
from fastsom.training.settings import Settings, is_auto
from fastsom.training.summary import Summary, row_keys

_AUTO_STARTS = 7
_MOST_AUTO_WORK = 3e7  # rows x nodes x features


def count_starts(settings: Settings, data: Summary) -> int:
    """Return `n_init`. "auto" tries several for a small map of little data, if all else is auto."""
    if not is_auto(settings.n_init):
        return int(settings.n_init)
    grid, init = settings.grid, settings.init
    is_default = (
        isinstance(init, str)
        and init == "pca"
        and is_auto(settings.sigma)
        and is_auto(settings.n_epochs)
        and settings.algorithm == "cmeans"
        and settings.batch_size is None
        and settings.neighborhood.has_sigma
        and settings.metric.is_compiled
    )
    if not is_default or grid is None or not 1 < len(grid) <= SMALL_MAP:
        return 1
    work = data.n_samples * len(grid) * max(data.n_features, 16)
    return _AUTO_STARTS if work <= _MOST_AUTO_WORK else 1


def starts(settings: Settings, data: Summary, grid: Grid, count: int) -> list[Settings]:
    """Return the settings of each start. Each gives the same map whenever it is trained."""
    seed = settings.random_state or 0
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    first = replace(settings, grid=grid, random_state=seed)
    rng, found = first.make_rng(), [first]
    widest, last = auto_sigma(settings, grid, leave_one_out=False)
    for number in range(count - 1):
        start = replace(first, init=_spread_rows(data, len(grid), rng))
        # A wide sigma forgets where the nodes began. A small map finds some order without it.
        if is_auto(settings.sigma) and len(grid) <= SMALL_MAP:
            start = replace(start, sigma=(np.geomspace(last, widest, 3)[number % 3], last))
        found.append(start)
    return found


def distortion_of(run: Run) -> float:
    """Return the mean that training lowers, under the run's last neighbourhood."""
    plan = run.plan
    sigma = plan.sigmas[-1, -1] if plan.n_epochs else 0.0
    task = partial(distortions, run.codebook.export(), plan.grid, plan.neighborhood, sigma)
    return mean_over(task, run.all_rows)


def _spread_rows(data: Summary, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows as k-means++ does. They are sorted first, so that their order does not matter."""
    order = np.argsort(row_keys(data.sample, rng.standard_normal(data.n_features)))
    rows = make_searcher(EUCLIDEAN, data.sample[order], data.source.workers, data.source.has_gaps)
    weights = np.ones(len(rows)) if data.sample_weights is None else data.sample_weights[order]
    nodes, gaps = np.empty((count, data.n_features)), np.full(len(rows), np.inf)
    chances, only_node = weights, np.zeros((len(rows), 1), np.int32)
    for node, share in zip(nodes, rng.random(count), strict=True):
        ends = np.cumsum(chances if chances.any() else weights)
        node[:] = data.filled(rows.take(np.searchsorted(ends, [share * ends[-1]])))
        gaps = np.fmin(gaps, rows.distances(node[None], only_node).ravel())
        chances = weights * (gaps / (gaps.max() or 1)) ** 2
    return nodes
