"""Sparse and incomplete data."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench import peers
from bench.harness import (
    CROPS,
    IMAGES,
    Case,
    Row,
    as_good_as,
    at_most,
    quality,
    race,
    section,
    speed_up,
)
from bench.workloads import random_sparse, scaled


@section("Sparse fits beside sparse-som", "sparse-som")
def sparse() -> Iterator[Row]:
    """The standard fit with the cosine metric against `BSom`; best of three.

    `BSom` has the same epochs and range of radius, and is Euclidean on the same unit rows. All
    errors use the cosine distance. Its map is barely ordered, and so has a low quantization error.
    The second row of each pair lowers fastsom's last σ, so that neither error is above `BSom`'s.
    """
    for case in (Case("termdoc", 30), Case("shortdocs", 30)):
        X = case.load()
        fit = peers.sparse_som(X, case.side)
        their_errors = quality(X, fit(), "cosine")
        sharper = case.ending_at((0.3, 0.35, 0.4, 0.5), metric="cosine")
        soms = case.som(metric="cosine"), as_good_as(their_errors, X, sharper, metric="cosine")
        fits = {at: partial(som.fit, X) for at, som in enumerate(soms)}
        *timings, theirs = race(fits | {"BSom": fit}, warm=["BSom"], rounds=3).values()
        for som, ours in zip(soms, timings, strict=True):
            errors = quality(X, som.codebook_, "cosine")
            cells = {"data, map": case, "last σ": som.sigma[1]}
            cells |= speed_up(ours, theirs, "BSom", 4, errors.is_within(their_errors))
            yield cells | {"fastsom's errors": errors, "BSom's errors": their_errors}


@section("The cost of a sparse stochastic step")
def sparse_steps() -> Iterator[Row]:
    """Whole fits of 100,000 steps on random sparse rows, as a multiple of the first; best of three.

    The map is 15 × 15 and starts from sample rows. A step's arithmetic follows the non-zeros; more
    features cost only the start and the codebook's falling out of the cache.
    """
    som = Case("random", 15).som(algorithm="stochastic", init="sample", n_epochs=2)
    n_rows, width = scaled(50_000, 200), scaled(2_000, 300)
    shapes = [(width, 20), (10 * width, 20), (width, 200)]
    fits = {shape: partial(som.fit, random_sparse(n_rows, *shape)) for shape in shapes}
    timings = race(fits, rounds=3)
    for (n_features, per_row), timing in timings.items():
        cells = {"features": f"{n_features:,}", "non-zeros a row": per_row, "time": timing}
        yield cells | {"ratio": f"{timing.seconds / timings[shapes[0]].seconds:.2f}×"}


@section("Missing values")
def missing() -> Iterator[Row]:
    """The standard fit with a random 10% of the cells hidden, as a multiple of its time with none.

    Best of three. Both maps are judged on the complete rows.
    """
    for case in (CROPS, Case("fashion50", 50), IMAGES):
        X = case.load()
        holed = np.where(np.random.default_rng(0).random(X.shape, np.float32) < 0.1, np.nan, X)
        fits = {"holed": partial(case.som().fit, holed), "complete": partial(case.som().fit, X)}
        timings = race(fits, rounds=3)
        cost = at_most(timings["holed"].seconds / timings["complete"].seconds, 3)
        errors = {f"errors, {name}": quality(X, t.result.codebook_) for name, t in timings.items()}
        yield {"data, map": case} | timings | cost | errors
