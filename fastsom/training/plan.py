"""The settings for one grid and one data set, with every "auto" settled."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastsom.grid import Grid, Neighborhood
from fastsom.parallel import Workers
from fastsom.training.schedules import evaluate
from fastsom.training.settings import Settings, is_auto
from fastsom.training.summary import Summary

_MOST_AUTO_NODES = 2500
_NODES_PER_DISTINCT_ROW = 2
_FEW_NODES = 25
_CMEANS_EPOCHS = 30
MOST_UNSAMPLED = 25_000  # rows, which 30 epochs go through in a moment
# An ordered start on much data needs fewer epochs, if they lie a little closer towards the end.
_BRIEF_EPOCHS, _BRIEF_EASING = 24, 1.05
_STEPS_PER_NODE = 500
_MINIBATCH_UPDATES = 32
_PLAIN_EPOCHS = 3  # the first and the last two leave no row out
_MANY_DIMENSIONS = 200  # text has thousands, sentence embeddings about 100, and images 30
_ROWS_PER_DIMENSION = 20
_LAST_SIGMA_LEAVING_OUT = 0.5  # rows cannot pin their own nodes, so the map may sharpen further
_LAST_SIGMA = {"gaussian": 0.6, "bubble": 1.0, "triangle": 1.45, "epanechnikov": 1.25}

# On a small map, neighbours are far apart and would fade each other's patterns. So it ends with a
# pull of about 1% between them, and then trains on until its nodes are at rest.
SMALL_MAP, LARGE_MAP = 40, 80  # nodes
_SMALL_LAST_SIGMA = {"gaussian": 1 / 3, "bubble": 0.99, "triangle": 1.01, "epanechnikov": 1.005}
_SETTLING_EPOCHS = 170

# Few epochs over many rows are cut into stages, each with its own sigma and learning rate.
_LEAST_STAGES = 64
_LEAST_STAGE_ROWS = 512


@dataclass(frozen=True)
class Plan:
    """All that an update rule needs to know. `sigmas` and `rates` are (n_epochs, n_stages)."""

    algorithm: str
    grid: Grid
    neighborhood: Neighborhood
    sigmas: np.ndarray
    rates: np.ndarray
    is_rate_auto: bool
    adjust_ratio: float
    batch_size: int
    shuffle: bool
    n_dealt: int = 1  # the batches that rows are dealt to; if 1, batches are cut from an order
    least_shift: float = 0.0
    leave_one_out: bool = False
    is_sampled: bool = False  # see `fastsom.training.sampling`
    row_weight: float = 1.0  # the mean, over the rows that have any
    inertia: np.ndarray | None = None  # each node's mass from earlier chunks

    @property
    def n_epochs(self) -> int:
        """The most epochs to run."""
        return len(self.sigmas)

    @cached_property
    def first_steady_epoch(self) -> int:
        """The epoch from which sigma has its last value."""
        changing = np.flatnonzero((self.sigmas != self.sigmas[-1:, -1:]).any(axis=1))
        return int(changing[-1]) + 1 if len(changing) else 0


def auto_size(n_samples: float) -> float:
    """Return the most nodes of an automatic grid, without a look at the rows."""
    return min(5 * math.sqrt(n_samples), _MOST_AUTO_NODES)


def auto_grid(data: Summary, least: int = 1) -> Grid:
    """Return about 5 sqrt(n) nodes, with sides like the two leading spreads but at most 2:1."""
    # Repeats, and so weights such as populations, need no nodes of their own.
    room = max(_NODES_PER_DISTINCT_ROW * data.n_distinct, _FEW_NODES)
    n_nodes = max(min(auto_size(data.n_samples), room), least)
    first, second = np.append(data.axis_spreads, 0)[:2]
    ratio = first / max(second, first / 2) if first > 0 else 1
    rows, most = round(math.sqrt(n_nodes / ratio)), max(_MOST_AUTO_NODES, least)
    return Grid(rows, max(rows, min(round(n_nodes / rows), 2 * rows, most // rows)))


def make_plan(settings: Settings, grid: Grid, data: Summary) -> Plan:
    """Settle the settings for this grid and this data."""
    algorithm = settings.algorithm
    n_epochs, batch_size = settings.n_epochs, settings.batch_size
    is_sampled = _is_sampled(settings, grid, data)
    if is_auto(n_epochs):
        n_epochs = _auto_epochs(settings, grid, data)
    is_brief = is_sampled and is_auto(settings.sigma) and _starts_ordered(settings, grid)
    n_epochs = min(n_epochs, _BRIEF_EPOCHS) if is_brief else n_epochs
    n_dealt = 1
    if algorithm == "minibatch" and batch_size is None:
        n_dealt = _auto_batches(n_epochs, grid, data)
    batch_size = min(batch_size or -(-data.n_active // n_dealt), data.n_active)

    n_stages = 1
    if algorithm != "cmeans":
        stage_rows = max(_LEAST_STAGE_ROWS, batch_size if algorithm == "minibatch" else 1)
        most = (data.n_active + n_dealt - 1) // stage_rows
        n_stages = max(1, min(most, -(-_LEAST_STAGES // max(n_epochs, 1))))
    progress = np.linspace(0, 1, n_epochs * n_stages).reshape(n_epochs, n_stages)
    if is_brief:
        progress = 1 - (1 - progress) ** _BRIEF_EASING
    if progress.size == 1 and is_auto(settings.sigma):  # a wide sigma would only shrink the map
        settings = replace(settings, sigma=auto_sigma(settings, grid, leave_one_out=False)[1])
    row_weight = data.total_weight / data.n_active
    plan_at = partial(_plan_at, settings, grid, batch_size, row_weight, is_sampled=is_sampled)
    plan = plan_at(progress)
    is_full_batch = algorithm == "cmeans" and batch_size == data.n_active
    if _leaves_one_out(settings, plan, data) and n_epochs > _PLAIN_EPOCHS:
        plan = plan_at(progress, leave_one_out=True)
    elif is_full_batch and is_auto(settings.n_epochs) and len(grid) < LARGE_MAP:
        plan = plan_at(np.vstack([progress, np.ones((_settling_epochs(data), 1))]))
    return replace(
        plan,
        n_dealt=n_dealt if settings.shuffle else 1,
        least_shift=settings.tol and settings.tol * data.spread,
    )


def stream_plan(settings: Settings, progress: float, weights: np.ndarray) -> Plan:
    """Return the plan of one pass over rows of these `weights`, at a point of the schedules."""
    assert settings.grid is not None
    batch_size = min(settings.batch_size or len(weights), len(weights))
    return _plan_at(settings, settings.grid, batch_size, weights.mean(), np.array([[progress]]))


def _plan_at(
    settings: Settings,
    grid: Grid,
    batch_size: int,
    row_weight: float,
    progress: np.ndarray,
    leave_one_out: bool = False,
    is_sampled: bool = False,
) -> Plan:
    algorithm, schedule = settings.algorithm, settings.schedule
    neighborhood = settings.neighborhood
    sigma, rate = settings.sigma, settings.learning_rate
    sigma = auto_sigma(settings, grid, leave_one_out, is_sampled) if is_auto(sigma) else sigma
    rate = _auto_rate(algorithm, batch_size / len(grid)) if is_auto(rate) else rate
    sigmas = evaluate("sigma", sigma, schedule, progress.ravel(), np.inf) * neighborhood.has_sigma
    most_rate = np.inf if algorithm == "minibatch" else 1
    rates = evaluate("learning_rate", rate, schedule, progress.ravel(), most_rate)
    if algorithm == "stochastic" and is_auto(settings.learning_rate):
        rates /= row_weight  # or large weights would make every step a jump, and small ones none
    return Plan(
        algorithm=algorithm,
        grid=grid,
        neighborhood=neighborhood,
        sigmas=sigmas.reshape(progress.shape),
        rates=rates.reshape(progress.shape),
        is_rate_auto=is_auto(settings.learning_rate),
        adjust_ratio=settings.adjust_ratio,
        batch_size=batch_size,
        shuffle=settings.shuffle,
        leave_one_out=leave_one_out,
        is_sampled=is_sampled,
        row_weight=row_weight,
    )


def _leaves_one_out(settings: Settings, plan: Plan, data: Summary) -> bool:
    setting, metric = settings.leave_one_out, settings.metric
    obstacles = {
        "needs algorithm='cmeans'": plan.algorithm != "cmeans",
        "needs all rows in one batch": plan.batch_size < data.n_active,
        "needs the euclidean or cosine metric": metric.name not in ("euclidean", "cosine"),
        "cannot take missing values": data.source.has_gaps,
    }
    obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
    if is_auto(setting):
        least = max(_MANY_DIMENSIONS, data.n_samples / _ROWS_PER_DIMENSION)
        is_possible = plan.neighborhood.last_ring > 0 and obstacle is None
        return is_possible and data.n_features >= least and data.n_dimensions >= least
    if setting and obstacle:
        raise ValueError(f"leave_one_out=True {obstacle}. Use leave_one_out='auto' or False.")
    return bool(setting)


def _settling_epochs(data: Summary) -> int:
    """A sample's own noise outweighs what more than one pass's worth of epochs would gain."""
    if not 0 < data.pool_size < data.n_samples:
        return _SETTLING_EPOCHS
    return int(np.clip(data.n_samples / data.pool_size, 8, _SETTLING_EPOCHS))


def auto_sigma(
    settings: Settings, grid: Grid, leave_one_out: bool, is_sampled: bool = False
) -> tuple[float, float]:
    """Start at half the side, unless the steps are better spent refining an ordered sheet."""
    side, kind = grid._topology.side, str(settings.neighborhood.kind)
    ends = _SMALL_LAST_SIGMA.get(kind, 1.0), _LAST_SIGMA.get(kind, 1.0)
    last = float(np.interp(len(grid), (SMALL_MAP, LARGE_MAP), ends))
    if kind != "gaussian":
        return max(side / 2, last), last
    last = min(last, _LAST_SIGMA_LEAVING_OUT) if leave_one_out else last
    parts = 2
    if _starts_ordered(settings, grid):
        parts = 6 if leave_one_out or settings.algorithm == "stochastic" else 3 if is_sampled else 2
    return max(side / parts, ends[1]), last


def _starts_ordered(settings: Settings, grid: Grid) -> bool:
    """Return whether the start is a sheet that a gaussian neighbourhood need not unfold."""
    is_sheet = isinstance(settings.init, str) and settings.init == "pca"
    is_flat = grid.wrap is None and min(grid.shape or [1]) > 1
    return is_sheet and is_flat and settings.neighborhood.kind == "gaussian"


def _is_sampled(settings: Settings, grid: Grid, data: Summary) -> bool:
    """Return whether early epochs read samples. A map whose nodes pull no others is k-means."""
    if not data.pool_size or data.n_samples <= MOST_UNSAMPLED:
        return False
    plan = _plan_at(settings, grid, 1, 1.0, np.linspace(0, 1, _CMEANS_EPOCHS))
    spread = grid._topology.spreader(plan.neighborhood, plan.sigmas.max(), with_self=False)
    return bool(spread(np.ones((len(grid), 1)), Workers(1)).any())


def _auto_rate(algorithm: str, batch_rows_per_node: float) -> float | tuple[float, float]:
    if algorithm == "minibatch":  # the fewer rows a node sees in a batch, the noisier its mean
        return 1.0, min(1.0, batch_rows_per_node / 8)
    return (0.5, 0.035) if algorithm == "stochastic" else 1.0


def _auto_batches(n_epochs: int, grid: Grid, data: Summary) -> int:
    """Return as many batches as give enough updates, while each still covers the map."""
    most = data.n_active // max(4 * len(grid), _LEAST_STAGE_ROWS)
    return max(1, min(_MINIBATCH_UPDATES // max(n_epochs, 1), most))


def _auto_epochs(settings: Settings, grid: Grid, data: Summary) -> int:
    if settings.algorithm == "minibatch":
        return _MINIBATCH_UPDATES // _auto_batches(8, grid, data)
    if settings.algorithm == "stochastic":
        return min(max(math.ceil(_STEPS_PER_NODE * len(grid) / data.n_active), 2), 300)
    return _CMEANS_EPOCHS
