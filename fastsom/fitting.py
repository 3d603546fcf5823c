"""From a `SOM`'s checked parameters and the user's data to its fitted attributes.

Nothing here changes the estimator, which takes on a result only once that is whole.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastsom.base import State, input_state
from fastsom.grid import Grid
from fastsom.large import LargeRows, loaded, open_rows, open_weights
from fastsom.large.checkpoint import Checkpoint
from fastsom.large.rows import LazyLabels
from fastsom.limits import check_codebook_size
from fastsom.parallel import Workers, serial_blas
from fastsom.rows import Metric
from fastsom.rows.base import count_wins
from fastsom.storage import SaveMixin
from fastsom.storage.atomic import FilePath
from fastsom.training.loop import Run
from fastsom.training.nodes import Nodes, make_nodes
from fastsom.training.plan import auto_grid, make_plan
from fastsom.training.starts import write_start
from fastsom.training.stream import Stream
from fastsom.training.summary import Summary
from fastsom.training.watch import run_watched
from fastsom.validation import check_codebook, check_grid, check_values, check_weights

History = dict[str, np.ndarray]
_STREAM_NODES = 100  # the least of an automatic grid: a first chunk does not say how many follow


class _Job(NamedTuple):
    """Nodes that are ready to train on their rows."""

    nodes: Nodes
    weights: np.ndarray | None
    grid: Grid
    rng: np.random.Generator
    inputs: State

    def state(self, codebook: np.ndarray, history: History) -> State:
        """Return `map_state`, with the data's width and names."""
        return map_state(codebook, self.grid, self.nodes.rows.metric, history) | self.inputs


def map_state(
    codebook: np.ndarray, grid: Grid, metric: Metric, history: History | None = None
) -> State:
    """Return the attributes of a map whose hits are unknown, as if each node had won a row."""
    history = history or _no_history()
    return {
        "codebook_": codebook,
        "grid_": grid,
        "history_": history,
        "n_epochs_": len(history["shift"]),
        "n_features_in_": codebook.shape[1],
        "_metric": metric.name,
        "_metric_params": dict(metric.params),
        "_stream": vars(Stream(1.0, np.ones(len(grid)), len(grid))),
    }


def fit_all(
    som: Any,
    metric: Metric,
    X: Any,
    y: Any,
    sample_weight: Any,
    checkpoint: FilePath | None,
    twin: Callable[[State], SaveMixin],
) -> State:
    """Train on all rows. `twin` makes the map with given attributes that a checkpoint holds."""
    job, data = _begin(som, metric, X, sample_weight)
    with serial_blas():
        run = Run(job.nodes, job.weights, make_plan(vars(som), job.grid, data), job.rng)
        progress = None if checkpoint is None else Checkpoint(checkpoint, run, data, job.rng)
    del data  # and with it the sample

    def learned() -> State:
        return job.state(job.nodes.codebook(job.nodes.rows.dtype), run.history)

    def keep() -> None:
        if progress is not None:
            progress.write(twin(learned()))

    if progress is not None:
        progress.resume(vars(som))
        keep()  # a path that cannot be written fails before any work is at stake
    metadata = {"sample_weight": sample_weight}
    run_watched(run, som, keep, X=X, y=y, metadata=metadata, reconstruction_attributes=learned)
    return learned() | _labelled(job, run.history)


def fit_chunk(som: Any, metric: Metric, X: Any, sample_weight: Any) -> State:
    """Make one pass over a chunk, from where the map's training stands."""
    if som.__sklearn_is_fitted__():
        job, stream = _resume(som, loaded(X), sample_weight), stream_of(som)
        dtype, past = som.codebook_.dtype, som.history_
    else:
        job = _begin(som, metric, loaded(X), sample_weight, _STREAM_NODES)[0]
        stream = Stream(0.0, np.zeros(len(job.grid)))
        dtype, past = job.nodes.rows.dtype, _no_history()
    entry, rows = stream.train(job.nodes, job.weights, vars(som), job.grid, job.rng), job.nodes.rows
    with np.errstate(over="ignore"):
        codebook = job.nodes.codebook(dtype)
    check_values(codebook, f"The map's {dtype} codebook, after this chunk,", rows.workers)
    state = job.state(codebook, {name: np.append(past[name], entry[name]) for name in past})
    return state | {"labels_": rows.winners(codebook), "_stream": vars(stream)}


def stream_of(som: Any) -> Stream:
    """Return where a fitted map's training stands."""
    if som._stream is not None:
        return Stream(**som._stream)
    hits = count_wins(som.labels_, None, len(som.grid_))
    return Stream.after_fit(hits, len(som.labels_), som.history_)


def _begin(
    som: Any, metric: Metric, X: Any, sample_weight: Any, least_nodes: int = 1
) -> tuple[_Job, Summary]:
    """Check the data, and lay out the start."""
    draft, grid = copy.copy(som), None if isinstance(som.grid, str) else check_grid(som.grid)
    rows = open_rows(draft, X, metric, Workers(som.n_jobs), reset=True, is_repeated=True)
    weights, rng = open_weights(sample_weight, rows), _rng(som.random_state, 0)
    if isinstance(rows, LargeRows):
        rows.check_training(som.algorithm, som.batch_size, weights)
    with serial_blas():
        data = Summary(rows, weights)
        if metric.missing_param:
            rows.metric = metric.with_scale_of(data.filled(data.sample), data.sample_weights)
        grid = grid or auto_grid(data, least_nodes)
        check_codebook_size(len(grid), rows.n_features)
        nodes = make_nodes(rows, len(grid), som.algorithm)
        if isinstance(som.init, str):
            write_start(som.init, data, grid, som.init_scale, rng, nodes.values)
        else:
            nodes.values[:] = check_codebook(som.init, grid, "init", rows.n_features)
    nodes.settle()
    return _Job(nodes, weights, grid, rng, input_state(draft)), data


def _resume(som: Any, X: Any, sample_weight: Any) -> _Job:
    """Check a further chunk, and pick up the map's nodes."""
    rows = som._rows(X)
    nodes = make_nodes(rows, len(som.grid_), som.algorithm)
    nodes.values[:] = som.codebook_
    nodes.settle()
    rng = _rng(som.random_state, som.n_epochs_)
    return _Job(nodes, check_weights(sample_weight, rows), som.grid_, rng, input_state(som))


def _labelled(job: _Job, history: History) -> State:
    """Return the training rows' winners, and the state from which `partial_fit` goes on."""
    nodes, weights, rows = job.nodes, job.weights, job.nodes.rows
    if isinstance(rows, LargeRows):
        labels, hits = rows.labels_and_hits(nodes.codebook(rows.dtype), weights)
    elif weights is None:
        return {"labels_": nodes.winners(), "_stream": None}  # the hits are counted on demand
    else:
        labels = nodes.winners()
        hits = count_wins(labels, weights, len(job.grid))
    stream = Stream.after_fit(hits, rows.count(weights), history)
    return LazyLabels.state(labels) | {"_stream": vars(stream)}


def _no_history() -> History:
    return {name: np.empty(0) for name in Run.HISTORY}


def _rng(random_state: Any, n_epochs: int) -> np.random.Generator:
    """Return the random numbers for the training that follows `n_epochs`."""
    seed = check_random_state(random_state).randint(2**31, size=4)
    return np.random.default_rng([*seed, n_epochs] if n_epochs else seed)
