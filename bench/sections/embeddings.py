"""MDS, LLE, Isomap and t-SNE."""

import multiprocessing
import resource
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from sklearn import manifold
from sklearn.base import clone
from sklearn.metrics import pairwise_distances, pairwise_distances_chunked
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bench.harness import Row, Timing, at_least, figure, race, section, speed_up, verdict
from bench.workloads import Matrix, is_toy, load, scaled
from fastsom import embed
from fastsom.metrics import neighbors_kept

_WARM_ROWS = 400
_PEER = "scikit-learn"


class Fit(NamedTuple):
    timing: Timing  # its result is the embedding
    gibibytes: float


def _fit_here(estimator: Any, X: Matrix) -> Fit:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*higher n_neighbors")
        clone(estimator).fit_transform(X[:_WARM_ROWS])
        (timing,) = race({"fit": lambda: estimator.fit_transform(X)}, rounds=1).values()
    unit = 1 if sys.platform == "darwin" else 1024
    return Fit(timing, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30)


def _fit(estimator: Any, X: Matrix) -> Fit:
    """Fit once, warm, in a process whose peak memory is its own."""
    if is_toy():
        return _fit_here(estimator, X[:150])
    if isinstance(estimator, embed.base.Embedding):  # fill the JIT cache
        _fit_here(estimator, X[:_WARM_ROWS])
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_fit_here, estimator, X).result()


def _kept(X: Matrix, fit: Fit) -> float:
    return neighbors_kept(X[: len(fit.timing.result)], fit.timing.result, metric="cosine")


def _memory(ours: Fit, theirs: Fit) -> Row:
    sizes = f"{ours.gibibytes:.2f} / {theirs.gibibytes:.2f}"
    return {"GiB": sizes, "≤ 1 GiB": verdict(ours.gibibytes <= 1)}


def _cells(X: Matrix, ours: Fit, theirs: Fit, target: float) -> Row:
    kept = {"kept": f"{_kept(X, ours):.3f} / {_kept(X, theirs):.3f}"}
    return speed_up(ours.timing, theirs.timing, _PEER, target) | _memory(ours, theirs) | kept


@section("t-SNE beside scikit-learn")
def tsne() -> Iterator[Row]:
    """The defaults with the cosine metric, on at most 10,000 rows.

    Each embedding in this and the next sections is timed once, after a warm-up on 400 rows, in a
    process of its own. *GiB* is that whole process's peak, and *kept* the share of 10 neighbours
    kept; both read fastsom / scikit-learn.
    """
    for workload in ("termdoc", "words50"):
        X, options = load(workload)[:10_000], {"metric": "cosine", "random_state": 0}
        ours, theirs = (_fit(m.TSNE(**options, n_jobs=-1), X) for m in (embed, manifold))
        is_as_good = verdict(_kept(X, ours) >= 0.97 * _kept(X, theirs))
        yield {"data": workload} | _cells(X, ours, theirs, 4) | {"≥ 97% as many": is_as_good}


@section("t-SNE beside openTSNE", "openTSNE")
def opentsne() -> Iterator[Row]:
    """Each library's defaults with the cosine metric, on 20,000 rows.

    openTSNE searches approximately, interpolates the pushes on a grid, and takes 750 steps to
    fastsom's 1,000.
    """
    from openTSNE.sklearn import TSNE

    X, options = load("fashion50")[:20_000], {"metric": "cosine", "random_state": 0, "n_jobs": -1}
    ours, theirs = (_fit(method(**options), X) for method in (embed.TSNE, TSNE))
    kept = {"kept": f"{_kept(X, ours):.3f} / {_kept(X, theirs):.3f}"}
    yield {"data": "fashion50"} | speed_up(ours.timing, theirs.timing, "openTSNE", 2) | kept


def _stress(X: Matrix, fit: Fit) -> float:
    Y = fit.timing.result.astype(np.float64)

    def by_row(block: np.ndarray, first: int) -> np.ndarray:
        return ((pairwise_distances(Y[first : first + len(block)], Y) - block) ** 2).sum(axis=1)

    rows = pairwise_distances_chunked(X[: len(Y)], reduce_func=by_row, metric="cosine")
    return sum(part.sum() for part in rows) / 2


@section("MDS beside scikit-learn")
def mds() -> Iterator[Row]:
    """The cosine distances of termdoc, and 10 iterations.

    An iteration's time is a ninth of the difference from a fit of one. scikit-learn starts from
    the same random layout as fastsom's first row. Stress is measured apart, in float64.
    """
    X, options = load("termdoc"), {"eps": 0, "random_state": 0}
    table = FunctionTransformer(pairwise_distances, kw_args={"metric": "cosine"})

    def fit_twice(make: Any) -> tuple[Fit, Timing]:
        one, ten = (_fit(make(max_iter), X) for max_iter in (1, 10))
        return ten, Timing(max(ten.timing.seconds - one.timing.seconds, 1e-9) / 9, None)

    peer = {"metric": "precomputed", "init": "random"} | options
    theirs, their_step = fit_twice(lambda n: make_pipeline(table, manifold.MDS(max_iter=n, **peer)))
    their_stress = _stress(X, theirs)
    for init in ("random", "classical_mds"):
        own = {"metric": "cosine", "init": init} | options
        ours, step = fit_twice(lambda n, own=own: embed.MDS(max_iter=n, **own))
        ratio = round(_stress(X, ours) / their_stress, 4)
        cells = {"`init`": init, "fit": f"{ours.timing} / {theirs.timing}"}
        cells |= {"iteration": f"{step} / {their_step}"}
        cells |= at_least(their_step.seconds / step.seconds, 20) | _memory(ours, theirs)
        yield cells | {"stress": f"{ratio:.4f}×", "≤ 1×": verdict(ratio <= 1)}


def _dense(X: Matrix) -> np.ndarray:
    return X.toarray()


@section("LLE beside scikit-learn")
def lle() -> Iterator[Row]:
    """The defaults on termdoc, whose rows have unit length. scikit-learn needs a dense copy.

    With five neighbours some groups of words have none outside themselves, so neither layout is
    of much use.
    """
    X, peer = load("termdoc"), manifold.LocallyLinearEmbedding(random_state=0, n_jobs=-1)
    ours = _fit(embed.LocallyLinearEmbedding(metric="cosine", random_state=0), X)
    yield _cells(X, ours, _fit(make_pipeline(FunctionTransformer(_dense), peer), X), 20)


@section("Isomap beside scikit-learn")
def isomap() -> Iterator[Row]:
    """The defaults with the cosine metric on termdoc. scikit-learn has no landmarks."""
    X = load("termdoc")
    theirs = _fit(manifold.Isomap(metric="cosine", n_jobs=-1), X)
    for count, target in {None: 2, scaled(500, 50): 10}.items():
        ours = _fit(embed.Isomap(metric="cosine", n_landmarks=count, random_state=0), X)
        yield {"`n_landmarks`": count} | _cells(X, ours, theirs, target)


@section("Embeddings of 100,000 rows")
def large_embeddings() -> Iterator[Row]:
    """The defaults with the cosine metric on words50, which gives MDS and Isomap landmarks."""
    X = load("words50")
    X = X[np.abs(X).max(axis=1) > 0]
    for method in (embed.MDS, embed.Isomap, embed.TSNE):
        fit = _fit(method(metric="cosine", random_state=0), X)
        yield {"method": method.__name__, "time": fit.timing, "GiB": figure(fit.gibibytes, 2)}
