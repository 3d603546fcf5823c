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
    SENTENCES,
    WIDER_SENTENCES,
    Case,
    Quality,
    Row,
    as_good_as,
    at_most,
    figure,
    quality,
    race,
    section,
    speed_up,
    verdict,
)
from fastsom import SOM, Grid


@section("Fits beside the fastest k-means", "faiss-cpu", "superkmeans")
def kmeans() -> Iterator[Row]:
    """The standard fit against the quicker of faiss and SuperKMeans: 10 iterations on all rows.

    k-means does the same search with as many centroids, but orders nothing. A smooth map pays for
    its order with a higher quantization error. So the *sharp* fit lets σ fall to 0.02, and is as
    good if it comes within 1% of the peer's error. SuperKMeans, whose search is not exact, takes
    part from 50 features on.
    """
    for case in (*CASES, *SENTENCES, *WIDER_SENTENCES):
        X, sharp = case.load(), case.ending_at([0.02])[0]
        fits = {"faiss": peers.faiss_kmeans(X, case.side)}
        if X.shape[1] >= 50:
            fits["SuperKMeans"] = peers.superkmeans(X, case.side)
        ours = {"smooth": partial(case.som().fit, X), "sharp": partial(sharp.fit, X)}
        timings = race(ours | fits, warm=fits, patience=18)
        peer = min(fits, key=lambda name: timings[name].seconds)
        smooth, theirs = timings["smooth"], timings[peer]
        error, sharp_errors = quality(X, theirs.result).quantization, quality(X, sharp.codebook_)
        ratio = theirs.seconds / timings["sharp"].seconds
        yield (
            {"data, map": case, "peer": peer}
            | speed_up(smooth, theirs, "peer's time", 4 if case == CROPS else 2)
            | {"against faiss": f"{figure(timings['faiss'].seconds / smooth.seconds)}×"}
            | {"errors": quality(X, smooth.result.codebook_), "peer's": figure(error, 4)}
            | {"sharp errors": sharp_errors, "sharp ratio": f"{figure(ratio)}×"}
            | {
                "≥ 2× and as good": verdict(
                    ratio >= 2 and sharp_errors.quantization <= 1.01 * error
                )
            }
        )


@section("Fits beside the fastest SOM libraries", "fastersom", "python-som", "torch")
def libraries() -> Iterator[Row]:
    """The standard fit against batch maps with the same epochs and range of σ.

    fastersom has its default random start, and python-som its principal-axes start. fastsom's last
    σ is raised, and if need be its epochs doubled, until neither of its errors is above the peer's.
    """
    for case in (*CASES, SENTENCES[0]):
        X = case.load()
        fits = {"fastersom": peers.fastersom(X, case.side)}
        if case == PIXELS:
            fits["python-som"] = peers.python_som(X, case.side)
        for peer, fit in fits.items():
            their_errors = quality(X, fit())
            sigmas = np.arange(19, 33) / 20
            ladders = (case.ending_at(sigmas, n_epochs=count) for count in (10, 20, 40))
            som = as_good_as(their_errors, X, *ladders)
            ours, theirs = race({"ours": partial(som.fit, X), peer: fit}, warm=[peer]).values()
            errors = quality(X, som.codebook_)
            cells = {
                "data, map": case,
                "library": peer,
                "epochs": som.n_epochs,
                "last σ": figure(som.sigma[1]),
            }
            cells |= speed_up(ours, theirs, "peer", 2, errors.is_within(their_errors))
            yield cells | {"fastsom's errors": errors, "peer's errors": their_errors}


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
