"""The self-organizing map estimator."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastsom.base import (
    FitPredictMixin,
    FittedMap,
    State,
    input_state,
    labels_state,
    map_state,
    run_state,
)
from fastsom.compat import CallbackSupportMixin, Interval, StrOptions
from fastsom.data import load_source, open_source
from fastsom.data.checks import check_codebook, check_grid, check_values
from fastsom.data.source import Entry
from fastsom.grid import NEIGHBORHOODS, Grid
from fastsom.parallel import Workers
from fastsom.search.lookups import bmus, count_hits
from fastsom.search.unit import prepare_nodes
from fastsom.storage.atomic import FilePath
from fastsom.training.checkpoint import Checkpoint
from fastsom.training.initialization import INITS
from fastsom.training.loop import RULES, OnEpoch, train
from fastsom.training.monitor import Monitor, Watch
from fastsom.training.run import Run
from fastsom.training.schedules import SCHEDULES
from fastsom.training.settings import Settings
from fastsom.training.streaming import Stream, begin_stream, resume_stream

Scheduled = str | float | tuple[float, float] | Callable[[float], float]
_AUTO = StrOptions({"auto"})
_SHARE = Interval(Real, 0, 1, closed="both")


class SOM(CallbackSupportMixin, FitPredictMixin, FittedMap):
    """A self-organizing map: a grid of nodes that follows the data, near nodes being alike.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
        "auto" is a rectangle of about ``5 * sqrt(n_samples)`` nodes, at most 2,500, and at
        most about two for each distinct row.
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
    n_init : "auto" or int, default="auto"
        The number of starts, of which the map with the least distortion at the last sigma is kept.
        The first is `init`, and the others are rows that lie far apart. "auto" is 7 for a given
        grid of up to 40 nodes on little data, unless other settings fix the training, and else 1.
    skip_remote : "auto" or bool, default="auto"
        Whether to train without the few rows that lie several times as far out as all others, as
        a mistyped value does. They still get a winner. "auto" does so unless `init` is an array
        or there is no neighbourhood.
    metric : str or callable, default="euclidean"
        The distance for training and every measure. "euclidean", "cosine", "correlation",
        "manhattan", "chebyshev" and "tanimoto" are compiled, and pass over NaN. Any other name from
        `scipy.spatial.distance`, or a function of two rows, goes through SciPy. Cosine and
        correlation keep nodes at unit length, and give a row without direction no winner.
    metric_params : dict, optional
        Keywords for a metric that goes through SciPy.
    n_epochs : "auto" or int, default="auto"
        The most passes over the data. 0 gives the start. With "auto" and more than 25,000 rows,
        cmeans reads only samples until its last epoch. With "auto", a small map also trains on at
        the last sigma until it is at rest.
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
        Seeds random starts and the order of rows. The default start and rule use neither, so maps
        that differ only in the seed are mostly equal: see `fastsom.metrics.stability`. One seed
        gives the same bits for every `n_jobs`.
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
        "init": [StrOptions(set(INITS)), "array-like"],
        "init_scale": [Interval(Real, 0, None, closed="neither")],
        "n_init": [_AUTO, Interval(Integral, 1, None, closed="left")],
        "skip_remote": [_AUTO, "boolean"],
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
    _saved_private = ("_stream",)
    _stream: dict[str, Any] | None  # see `_stream_so_far`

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
        n_init: str | int = "auto",
        skip_remote: str | bool = "auto",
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
        self.n_init = n_init
        self.skip_remote = skip_remote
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
        metric, grid = som._settings().metric, check_grid(grid)
        if metric.missing_param:
            raise ValueError(
                f"metric={metric.name!r} has no data to take its scale from. "
                f"Pass it as metric_params={{{metric.missing_param!r}: ...}}."
            )
        nodes = prepare_nodes(check_codebook(codebook, grid, "codebook"), metric)
        return som._adopt(map_state(nodes, grid, metric) | _unknown_hits(grid))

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
        with Monitor.of(self, X, y, sample_weight) as monitor:
            state = self._learn(X, y, sample_weight, monitor, checkpoint)
            return self._adopt(monitor.finish(state))

    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over a chunk of the data.

        The first call fixes the precision, the start and the grid, which for "auto" has about 100
        nodes or more. The schedules go on from call to call and then hold their last values, as
        they do after `fit`. They last for `n_epochs` calls, or with "auto" for 12 rows for each
        node. Nodes move the less, the more rows they have won before, so that earlier chunks are
        not forgotten.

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
        settings, draft, is_first = self._settings(), copy.copy(self), not hasattr(self, "grid_")
        rows = load_source(draft, X, sample_weight, Workers(self.n_jobs), reset=is_first)
        rng = settings.make_rng(0 if is_first else self.n_epochs_)
        if is_first:
            chunk, past, dtype = begin_stream(rows, settings, rng), {}, rows.dtype
            stream = Stream(0.0, np.zeros(len(chunk.codebook.values)))
        else:
            nodes, stream, past = self._codebook(), self._stream_so_far(), self.history_
            settings = replace(settings, grid=self.grid_, metric=self._fitted_metric)
            chunk, dtype = resume_stream(rows, settings, nodes), nodes.dtype
        entry = stream.train(*chunk, rng)
        with np.errstate(over="ignore"):
            nodes = chunk.codebook.export(dtype)
        check_values(nodes, f"The map's {dtype} codebook, after this chunk,", rows.workers)
        history = {name: np.append(past.get(name, []), value) for name, value in entry.items()}
        state = map_state(nodes, check_grid(chunk.settings.grid), chunk.settings.metric, history)
        labels = chunk.source.map(partial(bmus, nodes), Entry(np.int32))
        return self._adopt(
            state | input_state(draft) | {"labels_": labels, "_stream": vars(stream)}
        )

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, watch: Watch, checkpoint: FilePath | None = None
    ) -> State:
        """Return the fitted attributes, and leave the estimator as it is."""
        settings, draft = self._settings(), copy.copy(self)
        source = open_source(draft, X, sample_weight, Workers(self.n_jobs), reset=True)

        def describe(run: Run) -> State:
            return run_state(run) | input_state(draft) | _unknown_hits(run.plan.grid)

        on_epoch: OnEpoch = partial(watch, describe)
        if checkpoint is not None:
            params = {name: getattr(self, name) for name in SOM._get_param_names()}
            on_epoch = Checkpoint(
                checkpoint, params, lambda run: SOM(**params)._adopt(describe(run)), on_epoch
            )
        run = train(source, settings, on_epoch)
        labels, hits = run.labels_and_hits()
        stream = Stream.after_fit(hits, run.source.n_active, run.history)
        return describe(run) | labels_state(labels) | {"_stream": vars(stream)}

    def _settings(self) -> Settings:
        if isinstance(self.grid, Real):  # say what to pass, rather than list types
            check_grid(self.grid)
        self._validate_params()
        return Settings.of(self)

    def _stream_so_far(self) -> Stream:
        """Return the state from which `partial_fit` goes on. Format version 1 may have None."""
        if self._stream is None:
            hits = count_hits(self.labels_, None, len(self.grid_))
            return Stream.after_fit(hits, len(self.labels_), self.history_)
        if np.shape(self._stream["hits"]) != (len(self.grid_),):
            raise ValueError("The map's hits do not match its grid.")
        return Stream(**self._stream)

    def _check_state(self) -> None:
        super()._check_state()
        if self.__sklearn_is_fitted__():
            self._stream_so_far()


def _unknown_hits(grid: Grid) -> State:
    """Return the state for `partial_fit` of a map as if each node had won one row."""
    return {"_stream": vars(Stream(1.0, np.ones(len(grid)), len(grid)))}
