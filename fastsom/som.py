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
from fastsom.limits import largest_value
from fastsom.parallel import Workers, serial_blas
from fastsom.search import METRICS, Rows, prepare_nodes
from fastsom.training.loop import RULES, Run
from fastsom.training.plan import auto_grid, make_plan
from fastsom.training.schedules import SCHEDULES
from fastsom.training.starts import STARTS
from fastsom.training.summary import Summary
from fastsom.validation import (
    check_codebook,
    check_codebook_size,
    check_grid,
    check_rows,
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
    init : {"pca", "random_projection", "unit_grid", "random", "sample"} or array-like, \
default="pca"
        The start: a sheet on the leading principal axes or on random ones, the unit square,
        uniform noise in the data's box, distinct rows of X, or a codebook of shape
        (n_nodes, n_features) or (rows, cols, n_features).
    init_scale : float, default=1.0
        Scales a sheet or a box about its middle: below 1 inside the data, above 1 around it.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance for training and every measure. Cosine keeps nodes at unit length. A row of
        zeros has no direction, and so no winner.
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
        The winner of each training row.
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
        "init": [StrOptions(set(STARTS)), "array-like"],
        "init_scale": [Interval(Real, 0, None, closed="neither")],
        "metric": [StrOptions(set(METRICS))],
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
    _n_features_out = 2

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
        init: str | ArrayLike = "pca",
        init_scale: float = 1.0,
        metric: str = "euclidean",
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
        self.init = init
        self.init_scale = init_scale
        self.metric = metric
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
        som._check_params()
        som.grid_ = check_grid(grid)
        som.codebook_ = prepare_nodes(check_codebook(codebook, som.grid_, "codebook"), som.metric)
        som._metric, som.n_features_in_, som.n_epochs_ = som.metric, som.codebook_.shape[1], 0
        som.history_ = {name: np.empty(0) for name in Run.HISTORY}
        return som

    @with_callbacks
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like, shape (n_samples,), optional
            For full-batch cmeans, 2 equals the row given twice and 0 the row left out.

        Returns
        -------
        self
        """
        self._check_params()
        grid = None if isinstance(self.grid, str) else check_grid(self.grid)
        draft, workers = copy.copy(self), Workers(self.n_jobs)
        rows = Rows(check_rows(draft, X, workers, reset=True), self.metric, workers, True)
        weights = check_weights(sample_weight, rows.values, rows.blank)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31, size=4))

        with serial_blas():
            data = Summary(rows, weights)
            grid = grid or auto_grid(data)
            check_codebook_size(grid, data.n_features)
            plan = make_plan(vars(self), grid, data)
            run = Run(rows, weights, self._start(data, grid, rng), plan, rng)
        del data

        def learned() -> dict[str, Any]:
            names = ("n_features_in_", "feature_names_in_")
            return {name: vars(draft)[name] for name in names if name in vars(draft)} | {
                "codebook_": run.codebook.astype(rows.values.dtype),
                "grid_": grid,
                "n_epochs_": run.n_epochs,
                "history_": run.history,
                "_metric": self.metric,
            }

        self._train(run, learned, X=X, y=y, metadata={"sample_weight": sample_weight})
        fitted = learned()
        fitted["labels_"] = rows.winners(fitted["codebook_"])
        kept = {name: value for name, value in vars(self).items() if name != "feature_names_in_"}
        self.__dict__ = kept | fitted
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
        X : array-like, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, 2)
            (x, y) in the units of ``grid_.positions``. NaN for a row that has no winner.
        """
        rows = self._rows(X)
        positions = rows.positions(self.codebook_, self.grid_._topology)
        return positions.astype(rows.values.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_params(self) -> None:
        self._validate_params()
        if self.algorithm == "stochastic" and self.batch_size is not None:
            raise ValueError(
                "algorithm='stochastic' updates after each row and takes no batch_size. "
                "Leave batch_size at None, or use algorithm='minibatch'."
            )

    def _start(self, data: Summary, grid: Grid, rng: np.random.Generator) -> np.ndarray:
        if isinstance(self.init, str):
            nodes = STARTS[self.init](data, grid, self.init_scale, rng)
        else:
            nodes = check_codebook(self.init, grid, "init").astype(np.float64, copy=False)
            if nodes.shape[1] != data.n_features:
                raise ValueError(
                    f"init has {nodes.shape[1]} features, but X has {data.n_features}. "
                    "Pass a start for the same features."
                )
        bound = largest_value(data.values.dtype)
        return prepare_nodes(np.ascontiguousarray(np.clip(nodes, -bound, bound)), self.metric)

    def _train(self, run: Run, learned: Callable[[], dict[str, Any]], **data: Any) -> None:
        """Run the epochs, each as one task for the callbacks, any of which may end the run."""
        hook = data | {"estimator": self, "reconstruction_attributes": learned}
        context = self._init_callback_context(max_subtasks=run.plan.n_epochs)
        is_watched = hasattr(self, "_skl_callbacks")
        context.call_on_fit_task_begin(**hook)
        with _progress_bar(run.plan.n_epochs, self.verbose) as advance:
            while not run.is_done:
                task = is_watched and context.subcontext("epoch").call_on_fit_task_begin(**hook)
                run.run_epoch()
                advance(run)
                if task and task.call_on_fit_task_end(**hook):
                    break
        context.call_on_fit_task_end(**hook)


@contextmanager
def _progress_bar(n_epochs: int, is_shown: bool | int) -> Iterator[Callable[[Run], object]]:
    if not is_shown:
        yield lambda run: None
        return
    from tqdm import tqdm  # slow to import

    with tqdm(total=n_epochs, desc="SOM", unit="epoch") as bar:

        def advance(run: Run) -> None:
            bar.set_postfix(quantization_error=run.history["quantization_error"][-1], refresh=False)
            bar.update()

        yield advance
