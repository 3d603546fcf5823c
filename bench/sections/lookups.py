"""Questions to a fitted map."""

from collections.abc import Iterator
from functools import partial
from timeit import timeit

from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import train_test_split

from bench import peers
from bench.harness import (
    CASES,
    CROPS,
    FASHION,
    IMAGES,
    PIXELS,
    SENTENCES,
    SMALL_CROPS,
    WIDER_SENTENCES,
    Case,
    Row,
    Timing,
    race,
    section,
    speed_up,
)
from bench.workloads import scaled
from fastsom import SOM

_NODES_NEEDED = {"predict": 1, "transform": 1, "quantization_error": 1, "topographic_error": 2}


@section("New rows beside faiss's exact search", "faiss-cpu")
def lookups() -> Iterator[Row]:
    """A standard fit on a random half of the rows, then each call on the other half.

    faiss's `IndexFlatL2` searches the same codebook: for two nodes against the topographic error,
    and otherwise for one.
    """
    for case in (*CASES, *SENTENCES, *WIDER_SENTENCES):
        seen, X = train_test_split(case.load(), test_size=0.5, random_state=0)
        som = case.som().fit(seen)
        searches = {k: partial(peers.faiss_search, X, som.codebook_, k) for k in (1, 2)}
        timings = race({name: partial(getattr(som, name), X) for name in _NODES_NEEDED} | searches)
        target = 1 if case in (PIXELS, SMALL_CROPS) else 2 if case in CASES else 3
        for name, k in _NODES_NEEDED.items():
            cells = {"data, map": case, "call": f"`{name}`"}
            yield cells | speed_up(timings[name], timings[k], "faiss", target)


@section("One row beside KMeans")
def one_row() -> Iterator[Row]:
    """`predict` on one row against scikit-learn's, with the same centres; the mean of 500 calls."""
    n_calls = scaled(500, 2)
    for case in (Case("clusters2", 12), CROPS, FASHION, IMAGES):
        X = case.load()[:20_000]
        som = case.som().fit(X)
        kmeans = KMeans(case.side**2, init=som.codebook_, max_iter=1).fit(som.codebook_)
        loop = partial(timeit, number=n_calls)
        loops = race({m: partial(loop, partial(m.predict, X[:1])) for m in (som, kmeans)})
        ours, theirs = (Timing(total.seconds / n_calls, None) for total in loops.values())
        yield {"data, map": case} | speed_up(ours, theirs, "KMeans", 1)


@section("Other metrics beside scikit-learn")
def metrics() -> Iterator[Row]:
    """`predict` against the threaded `pairwise_distances_argmin`, on the same codebook."""
    for case, n_rows in {CROPS: 50_000, Case("fashion50", 50): 10_000, IMAGES: 2_000}.items():
        X = case.load()[:n_rows]
        fitted = case.som().fit(X)
        for metric in ("manhattan", "chebyshev"):
            som = SOM.from_codebook(fitted.codebook_, fitted.grid_, metric=metric)
            argmin = partial(pairwise_distances_argmin, X, som.codebook_, metric=metric)
            ours, theirs = race({"ours": partial(som.predict, X), "sklearn": argmin}).values()
            cells = {"data, map": case, "rows": f"{len(X):,}", "metric": metric}
            agreement = {"same winner": f"{(ours.result == theirs.result).mean():.2%}"}
            yield cells | speed_up(ours, theirs, "scikit-learn", 4) | agreement
