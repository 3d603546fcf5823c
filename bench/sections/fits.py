"""Whole batch fits."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench import peers
from bench.harness import (
    CASES,
    CROPS,
    FASHION,
    IMAGES,
    PIXELS,
    SMALL_CROPS,
    WORDS,
    Case,
    Quality,
    Row,
    at_most,
    figure,
    quality,
    race,
    section,
    speed_up,
    verdict,
)
from fastsom import SOM, Grid


@section("Fits beside faiss k-means", "faiss-cpu")
def faiss() -> Iterator[Row]:
    """The standard fit against 10 iterations of faiss k-means, on all rows, with as many centroids.

    faiss's own time differs by up to a factor of two from one run to the next on one machine.

    k-means does the same search but orders nothing, so it has no topographic error.
    """
    targets = {PIXELS: 2, SMALL_CROPS: 2, CROPS: 4, FASHION: 10, IMAGES: 5, WORDS: 2}
    for case, target in targets.items():
        X = case.load()
        fits = {"ours": partial(case.som().fit, X), "faiss": peers.faiss_kmeans(X, case.side)}
        ours, theirs = race(fits, slow=["faiss"]).values()
        errors = {
            "fastsom's errors": quality(X, ours.result.codebook_),
            "faiss's error": figure(quality(X, theirs.result).quantization, 4),
        }
        yield {"data, map": case} | speed_up(ours, theirs, "faiss", target) | errors


@section("Fits beside the fastest SOM libraries", "fastersom", "python-som", "torch")
def libraries() -> Iterator[Row]:
    """The standard fit against batch maps with the same epochs and range of σ.

    fastersom has its default random start, and python-som its principal-axes start.
    """
    for case in CASES:
        X = case.load()
        fits = {"fastersom": peers.fastersom(X, case.side)}
        if case == PIXELS:
            fits["python-som"] = peers.python_som(X, case.side)
        timings = race({"ours": partial(case.som().fit, X)} | fits, slow=fits)
        ours = timings.pop("ours")
        for peer, theirs in timings.items():
            errors = {
                "fastsom's errors": quality(X, ours.result.codebook_),
                "peer's errors": quality(X, theirs.result),
            }
            yield {"data, map": case, "library": peer} | speed_up(ours, theirs, "peer", 1) | errors


@section("Quality with the defaults")
def defaults() -> Iterator[Row]:
    """Each update rule with only the grid and the seed set, on at most the first 20,000 rows.

    The other rules should come within 5% of cmeans' quantization error.
    """
    targets = {Case("digits", 15): Quality(17.4, 0.05), Case("fashion50", 20): Quality(2.96, 0.1)}
    for case, target in targets.items():
        X, grid = case.load()[:20_000], (case.side, case.side)
        rules = ("cmeans", "stochastic", "minibatch")
        fits = {rule: partial(SOM(grid, algorithm=rule, random_state=0).fit, X) for rule in rules}
        timings = race(fits)
        errors = {rule: quality(X, timing.result.codebook_) for rule, timing in timings.items()}
        near_cmeans = Quality(1.05 * errors["cmeans"].quantization, 1)
        for rule in rules:
            limit = target if rule == "cmeans" else near_cmeans
            shown = limit if rule == "cmeans" else figure(limit.quantization, 4)
            cells = {"data, map": case, "rule": rule, "time": timings[rule], "errors": errors[rule]}
            yield cells | {"target": f"≤ {shown}", "": verdict(errors[rule].is_within(limit))}


@section("Variants of the fit")
def variants() -> Iterator[Row]:
    """The standard fit with one thing changed, as a multiple of its time; best of three.

    The errors are each map's own, in its metric and on its grid, on every tenth row.
    """
    for case in (PIXELS, CROPS, FASHION, IMAGES):
        X, side = case.load(), case.side
        weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
        fits = {
            "plain": partial(case.som().fit, X),
            "float64": partial(case.som().fit, X.astype(np.float64)),
            "hex": partial(case.som(grid=Grid(side, side, "hex")).fit, X),
            "torus": partial(case.som(grid=Grid(side, side, wrap="both")).fit, X),
            "cosine": partial(case.som(metric="cosine").fit, X),
            "geometric": partial(case.som(neighborhood="geometric", sigma="auto").fit, X),
            "minibatch": partial(case.som(algorithm="minibatch").fit, X),
            "weights": partial(case.som().fit, X, sample_weight=weights),
        }
        timings = race(fits, rounds=3)
        for name, timing in timings.items():
            som, judged = timing.result, X[::10]
            errors = Quality(som.quantization_error(judged), som.topographic_error(judged))
            cost = at_most(timing.seconds / timings["plain"].seconds, 1.5)
            cells = {"data, map": case, "variant": name, "time": timing, "errors": errors}
            yield cells | (dict.fromkeys(cost, "") if name == "plain" else cost)
