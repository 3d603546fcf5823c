"""The self-organizing map estimator."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastsom.base import FittedMap
from fastsom.grid import NEIGHBORHOODS, Grid
from fastsom.large import LargeRows, loaded, open_rows, open_weights
from fastsom.large.checkpoint import Checkpoint
from fastsom.large.rows import LazyLabels
from fastsom.limits import check_codebook_size
from fastsom.parallel import Workers, serial_blas
from fastsom.readout import place
from fastsom.rows import Metric
from fastsom.rows.base import count_wins
from fastsom.rows.unit import prepare_nodes
from fastsom.storage.atomic import FilePath
from fastsom.training.loop import RULES, Run
from fastsom.training.nodes import Nodes, make_nodes
from fastsom.training.plan import auto_grid, make_plan
from fastsom.training.schedules import SCHEDULES
from fastsom.training.starts import STARTS, write_start
from fastsom.training.stream import Stream
from fastsom.training.summary import Summary
from fastsom.validation import (
    check_codebook,
    check_grid,
    check_values,
    check_weights,
)

Scheduled = str | float | tuple[float, float] | Callable[[float], float]
_AUTO = StrOptions({"auto"})
_SHARE = Interval(Real, 0, 1, closed="both")


class SOM(CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, FittedMap):
    """A self-organizing map: a grid of nodes that follows the data, near nodes being alike.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
        "auto" is a rectangle of about ``5 * sqrt(n_samples)`` nodes, at most 2,500.
    algorithm : {"cmeans", "stochastic", "minibatch"}, default="cmeans"
        The update rule: the batch map, the online map, or online steps averaged over batches.
    neighborhood : {"gaussian", "geometric", "bubble", "triangle", "epanechnikov", None}, \
default="gaussian"
        How a winner's pull falls off over the grid. None pulls the winner alone, as in k-means.
    sigma : "auto", float, (first, last) or callable, default="auto"
        The neighbourhood's width in grid units. A callable gets the progress, from 0 to 1.
        A smaller last value lowers the quantization error and raises the topographic error.
        The geometric neighbourhood has no sigma.
    learning_rate : "auto", float, (first, last) or callable, default="auto"
        How far nodes move towards their targets: from 0 to 1, or any higher for minibatch.
    schedule : {"exponential", "linear", "inverse"}, default="exponential"
        How a pair runs from its first value to its last.
    max_width : int, optional
        The last ring of neighbours that counts. By default the neighbourhood's own reach, which is
        2 for geometric.
    ring_decay : float, default=0.25
        The factor by which the geometric neighbourhood falls from ring to ring.
    adjust_ratio : float, default=0.5
        How far cmeans moves a node that no row pulls towards its neighbours' mean, from 0 to 1.
    leave_one_out : "auto" or bool, default="auto"
        Whether full-batch cmeans chooses each row's training winner as if the row were not in the
        nodes, which keeps a map of very wide data, such as text, from freezing early.
    init : {"pca", "random_projection", "unit_grid", "random", "sample"} or array-like, \
default="pca"
        The start: a sheet on the leading principal axes or on random ones, the unit square,
        uniform noise in the data's box, distinct rows of X, or a codebook of shape
        (n_nodes, n_features) or (rows, cols, n_features).
    init_scale : float, default=1.0
        Scales a sheet or a box about its middle: below 1 inside the data, above 1 around it.
    metric : str or callable, default="euclidean"
        The distance for training and every measure. "euclidean", "cosine", "correlation",
        "manhattan", "chebyshev" and "tanimoto" are compiled, and pass over NaN. Any other name from
        `scipy.spatial.distance`, or a function of two rows, goes through SciPy. Cosine and
        correlation keep nodes at unit length, and give a row without direction no winner.
    metric_params : dict, optional
        Keywords for a metric that goes through SciPy.
    n_epochs : "auto" or int, default="auto"
        The most passes over the data. 0 gives the start.
    tol : float, default=1e-4
        Stop once sigma has its last value and the nodes move, on average, less than this times the
        root of the data's total variance in an epoch. 0 runs every epoch.
    batch_size : int, optional
        Rows for each update of cmeans (by default all) or minibatch.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    random_state : int or RandomState, optional
        Seeds the start and the order. One seed gives the same bits for every `n_jobs`.
    n_jobs : int, optional
        The number of threads, as in joblib. By default all cores that the process may use, capped
        by ``OMP_NUM_THREADS`` and ``NUMBA_NUM_THREADS``.

    Attributes
    ----------
    codebook_ : ndarray, shape (n_nodes, n_features)
        The nodes: float32 for float32 input, else float64.
    grid_ : Grid
    labels_ : ndarray of int, shape (n_samples,)
        The winner of each training row. After a fit on Dask it is a lazy Dask array, which `save`
        and pickle leave out.
    n_epochs_ : int
        The number of epochs that ran.
    history_ : dict of ndarray, each of shape (n_epochs_,)
        "shift" (the mean distance that nodes moved), "quantization_error" (from the winners before
        each update), and "sigma" (0 if unused) and "learning_rate" as the epoch began.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, shape (n_features,)
        Only if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> som = SOM((10, 12)).fit(X)
    >>> som.transform(X).shape
    (1797, 2)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "grid": [_AUTO, tuple, list, np.ndarray, Grid],
        "algorithm": [StrOptions(set(RULES))],
        "neighborhood": [StrOptions(set(NEIGHBORHOODS)), None],
        "sigma": [_AUTO, Interval(Real, 0, None, closed="neither"), "array-like", callable],
        "learning_rate": [_AUTO, Interval(Real, 0, None, closed="neither"), "array-like", callable],
        "schedule": [StrOptions(set(SCHEDULES))],
        "max_width": [Interval(Integral, 0, None, closed="left"), None],
        "ring_decay": [_SHARE],
        "adjust_ratio": [_SHARE],
        "leave_one_out": [_AUTO, "boolean"],
        "init": [StrOptions(set(STARTS)), "array-like"],
        "init_scale": [Interval(Real, 0, None, closed="neither")],
        "metric": [str, callable],
        "metric_params": [dict, None],
        "n_epochs": [_AUTO, Interval(Integral, 0, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }
    labels_: Any = LazyLabels()
    _n_features_out = 2
    _saved_private = ("_stream",)
    _stream: dict[str, Any] | None  # None stands for the hits in labels_, after the schedule's end

    def __init__(
        self,
        grid: str | tuple[int, int] | Grid = "auto",
        *,
        algorithm: str = "cmeans",
        neighborhood: str | None = "gaussian",
        sigma: Scheduled = "auto",
        learning_rate: Scheduled = "auto",
        schedule: str = "exponential",
        max_width: int | None = None,
        ring_decay: float = 0.25,
        adjust_ratio: float = 0.5,
        leave_one_out: str | bool = "auto",
        init: str | ArrayLike = "pca",
        init_scale: float = 1.0,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_epochs: str | int = "auto",
        tol: float = 1e-4,
        batch_size: int | None = None,
        shuffle: bool = True,
        verbose: bool | int = False,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.grid = grid
        self.algorithm = algorithm
        self.neighborhood = neighborhood
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.max_width = max_width
        self.ring_decay = ring_decay
        self.adjust_ratio = adjust_ratio
        self.leave_one_out = leave_one_out
        self.init = init
        self.init_scale = init_scale
        self.metric = metric
        self.metric_params = metric_params
        self.n_epochs = n_epochs
        self.tol = tol
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_codebook(
        cls, codebook: ArrayLike, grid: tuple[int, int] | Grid, **params: Any
    ) -> Self:
        """Make a fitted map from its nodes.

        Parameters
        ----------
        codebook : array-like, shape (n_nodes, n_features) or (rows, cols, n_features)
            It is copied. For cosine, the nodes are scaled to unit length.
        grid : (rows, cols) or Grid
        **params
            Other parameters of `SOM`, such as `metric`.

        Returns
        -------
        SOM
            With an empty `history_` and no `labels_`.
        """
        som = cls(grid, **params)
        metric, grid = som._check_params(), check_grid(grid)
        if metric.missing_param:
            raise ValueError(
                f"metric={metric.name!r} has no data to take its scale from. "
                f"Pass it as metric_params={{{metric.missing_param!r}: ...}}."
            )
        nodes = prepare_nodes(check_codebook(codebook, grid, "codebook"), metric)
        history = {name: np.empty(0) for name in Run.HISTORY}
        som._adopt(_learned(nodes, grid, metric, history) | {"n_features_in_": nodes.shape[1]})
        som._stream = _even_stream(grid)
        return som

    @with_callbacks
    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the map. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            A memory map, a Zarr or HDF5 array, or a Dask array or data frame is read block by
            block, and may be larger than memory.
        y : ignored
        sample_weight : array-like, shape (n_samples,), optional
            For full-batch cmeans, 2 equals the row given twice and 0 the row left out.
        checkpoint : str or path-like, optional
            A file to save the map to after each epoch. If it exists, the fit goes on from there,
            and ends with the same map as if it had never stopped. The file of a fit with other
            parameters or data is an error.

        Returns
        -------
        self
        """
        draft = copy.copy(self)
        nodes, weights, data, grid, rng = draft._begin(X, sample_weight)
        with serial_blas():
            run = Run(nodes, weights, make_plan(vars(self), grid, data), rng)
            progress = None if checkpoint is None else Checkpoint(checkpoint, run, data, rng)
        del data

        def learned() -> dict[str, Any]:
            codebook = nodes.codebook(nodes.rows.dtype)
            return draft._input_attributes() | _learned(
                codebook, grid, nodes.rows.metric, run.history
            )

        def keep() -> None:
            if progress is not None:
                som = SOM(**self._map_params())
                som._adopt(learned() | {"_stream": _even_stream(grid)})
                progress.write(som)

        if progress is not None:
            progress.resume(self._map_params())
            keep()  # a path that cannot be written fails before any work is at stake
        self._train(run, learned, keep, X=X, y=y, metadata={"sample_weight": sample_weight})
        self._adopt(learned() | _labelled(nodes, weights))
        return self

    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over a chunk of the data.

        The first call fixes the grid, the precision and the start. The schedules go on from call
        to call and then hold their last values, as they do after `fit`. They last for `n_epochs`
        calls, or with "auto" for 12 rows for each node. Nodes move the less, the more rows they
        have won before, so that earlier chunks are not forgotten.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            A chunk that is in a file or on Dask is loaded.
        y : ignored
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        self
            `labels_` holds the winners of this chunk, and `history_` has one more entry.
        """
        if self.leave_one_out is True:
            raise ValueError(
                "partial_fit sees each row once, so there is no row to leave out. "
                "Use leave_one_out='auto', or fit."
            )
        X = loaded(X)
        draft, past = copy.copy(self), {name: np.empty(0) for name in Run.HISTORY}
        if self.__sklearn_is_fitted__():
            nodes, weights, stream, rng = self._resume(X, sample_weight)
            grid, dtype, past = self.grid_, self.codebook_.dtype, self.history_
        else:
            nodes, weights, _, grid, rng = draft._begin(X, sample_weight)
            dtype, stream = nodes.rows.dtype, Stream(0.0, np.zeros(len(grid)))
        entry = stream.train(nodes, weights, vars(self), grid, rng)
        history = {name: np.append(past[name], entry[name]) for name in Run.HISTORY}
        with np.errstate(over="ignore"):
            codebook = nodes.codebook(dtype)
        check_values(codebook, f"The map's {dtype} codebook, after this chunk,", nodes.rows.workers)
        learned = _learned(codebook, grid, nodes.rows.metric, history)
        state = {"labels_": nodes.rows.winners(codebook), "_stream": vars(stream)}
        self._adopt(draft._input_attributes() | learned | state)
        return self

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Train the map and return `labels_`. The parameters are those of `fit`.

        Returns
        -------
        ndarray of int, shape (n_samples,)
        """
        return self.fit(X, y, sample_weight).labels_

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return each row's continuous position on the map.

        It is a mean of the positions of the winner and the nodes that touch it, weighted by how
        near each is to the row, and taken across the seam where the grid wraps.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, 2)
            (x, y) in the units of ``grid_.positions``. NaN for a row that has no winner.
        """
        return place(self._rows(X), self.codebook_, self.grid_._topology)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != LazyLabels.KEY}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_state(self) -> None:
        super()._check_state()
        if self.__sklearn_is_fitted__() and self._next_stream().hits.shape != (len(self.grid_),):
            raise ValueError("The map's hits do not match its grid.")

    def _next_stream(self) -> Stream:
        if self._stream is not None:
            return Stream(**self._stream)
        hits = count_wins(self.labels_, None, len(self.grid_)) * 1.0
        return Stream(1.0, hits, len(self.labels_))

    def _check_params(self) -> Metric:
        if isinstance(self.grid, Real):  # say what to pass, rather than list types
            check_grid(self.grid)
        self._validate_params()
        if self.algorithm == "stochastic" and self.batch_size is not None:
            raise ValueError(
                "algorithm='stochastic' updates after each row and takes no batch_size. "
                "Leave batch_size at None, or use algorithm='minibatch'."
            )
        return Metric.checked(self.metric, self.metric_params)

    def _begin(
        self, X: Any, sample_weight: Any
    ) -> tuple[Nodes, np.ndarray | None, Summary, Grid, np.random.Generator]:
        """Check everything, note the data's width and names, and lay out the start."""
        metric, workers = self._check_params(), Workers(self.n_jobs)
        grid = None if isinstance(self.grid, str) else check_grid(self.grid)
        rows = open_rows(self, X, metric, workers, reset=True, is_repeated=True)
        weights, rng = open_weights(sample_weight, rows), self._rng(0)
        if isinstance(rows, LargeRows):
            rows.check_training(self.algorithm, self.batch_size, weights)
        with serial_blas():
            data = Summary(rows, weights)
            if metric.missing_param:
                rows.metric = metric.with_scale_of(data.filled(data.sample), data.sample_weights)
            grid = grid or auto_grid(data)
            check_codebook_size(len(grid), rows.n_features)
            nodes = make_nodes(rows, len(grid), self.algorithm)
            if isinstance(self.init, str):
                write_start(self.init, data, grid, self.init_scale, rng, nodes.values)
            else:
                nodes.values[:] = check_codebook(self.init, grid, "init", rows.n_features)
        nodes.settle()
        return nodes, weights, data, grid, rng

    def _resume(
        self, X: Any, sample_weight: Any
    ) -> tuple[Nodes, np.ndarray | None, Stream, np.random.Generator]:
        """Check a further chunk, and pick up training where it stood."""
        self._check_params()
        rows, n_nodes = self._rows(X), len(self.grid_)
        nodes = make_nodes(rows, n_nodes, self.algorithm)
        nodes.values[:] = self.codebook_
        nodes.settle()
        return (
            nodes,
            check_weights(sample_weight, rows),
            self._next_stream(),
            self._rng(self.n_epochs_),
        )

    def _rng(self, n_epochs: int) -> np.random.Generator:
        """Return the random numbers for the training that follows `n_epochs`."""
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        return np.random.default_rng([*seed, n_epochs] if n_epochs else seed)

    def _map_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SOM._get_param_names()}

    def _input_attributes(self) -> dict[str, Any]:
        names = ("n_features_in_", "feature_names_in_")
        return {name: value for name, value in vars(self).items() if name in names}

    def _adopt(self, fitted: dict[str, Any]) -> None:
        """Take on a whole result in one step, which an interrupt cannot cut in two."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        kept.pop(LazyLabels.KEY, None)
        self.__dict__ = kept | fitted

    def _train(
        self, run: Run, learned: Callable[[], dict[str, Any]], keep: Callable[[], None], **data: Any
    ) -> None:
        """Run the epochs, each as one task for the callbacks, any of which may end the run."""
        hook = data | {"estimator": self, "reconstruction_attributes": learned}
        context = self._init_callback_context(max_subtasks=run.plan.n_epochs)
        is_watched = hasattr(self, "_skl_callbacks")
        context.call_on_fit_task_begin(**hook)
        with _progress_bar(run, self.verbose) as advance:
            while not run.is_done:
                task = is_watched and context.subcontext("epoch").call_on_fit_task_begin(**hook)
                run.run_epoch()
                keep()
                advance(run)
                if task and task.call_on_fit_task_end(**hook):
                    break
        context.call_on_fit_task_end(**hook)


def _learned(
    codebook: np.ndarray, grid: Grid, metric: Metric, history: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Return the attributes of a map that can predict."""
    public = {
        "codebook_": codebook,
        "grid_": grid,
        "history_": history,
        "n_epochs_": len(history["shift"]),
    }
    return public | {"_metric": metric.name, "_metric_params": dict(metric.params)}


def _labelled(nodes: Nodes, weights: np.ndarray | None) -> dict[str, Any]:
    """Return the training rows' winners, and the state from which `partial_fit` goes on."""
    rows = nodes.rows
    if isinstance(rows, LargeRows):
        labels, hits = rows.labels_and_hits(nodes.codebook(rows.dtype), weights)
    elif weights is None:
        return {"labels_": nodes.winners(), "_stream": None}
    else:
        hits = count_wins(labels := nodes.winners(), weights, len(nodes.values))
    name = "labels_" if isinstance(labels, np.ndarray) else LazyLabels.KEY
    return {name: labels, "_stream": vars(Stream(1.0, hits, rows.count(weights)))}


def _even_stream(grid: Grid) -> dict[str, Any]:
    """Return the state of `partial_fit` for a map whose hits are unknown."""
    return vars(Stream(1.0, np.ones(len(grid)), len(grid)))


@contextmanager
def _progress_bar(run: Run, is_shown: bool | int) -> Iterator[Callable[[Run], object]]:
    if not is_shown:
        yield lambda run: None
        return
    from tqdm import tqdm  # slow to import

    with tqdm(total=run.plan.n_epochs, initial=run.n_epochs, desc="SOM", unit="epoch") as bar:

        def advance(run: Run) -> None:
            bar.set_postfix(quantization_error=run.history["quantization_error"][-1], refresh=False)
            bar.update()

        yield advance
