"""The stochastic rule."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench import peers
from bench.harness import (
    CROPS,
    SMALL_CROPS,
    Case,
    Row,
    as_good_as,
    figure,
    quality,
    race,
    section,
    speed_up,
)
from bench.workloads import scaled


@section("Stochastic fits beside numbasom", "numbasom")
def stochastic() -> Iterator[Row]:
    """100,000 steps on the first 100,000 rows, each library with its default schedules.

    fastsom's map should be at least as good in both errors. numbasom takes no seed.
    """
    for case, target in {SMALL_CROPS: 4, CROPS: 8}.items():
        X = case.load()[:100_000]
        som = case.som(algorithm="stochastic", sigma="auto", n_epochs=1)
        fits = {"ours": partial(som.fit, X), "numbasom": peers.numbasom(X, case.side)}
        ours, theirs = race(fits, warm=["numbasom"]).values()
        our_errors, their_errors = quality(X, som.codebook_), quality(X, theirs.result)
        cells = speed_up(ours, theirs, "numbasom", target, our_errors.is_within(their_errors))
        errors = {"fastsom's errors": our_errors, "numbasom's errors": their_errors}
        yield {"data, map": case} | cells | errors


@section("Small data beside MiniSom", "minisom")
def small() -> Iterator[Row]:
    """300 stochastic epochs; best of six.

    MiniSom has its default schedules, which end with almost no neighbourhood. fastsom's last σ is
    chosen so that neither of its errors is above MiniSom's, if any does that.
    """
    case, n_epochs = Case("clusters2", 12), scaled(300, 3)
    X = case.load()
    fit = peers.minisom(X, case.side, n_epochs)
    their_errors = quality(X, fit())
    soms = case.ending_at(np.arange(2, 9) / 40, algorithm="stochastic", n_epochs=n_epochs)
    som = as_good_as(their_errors, X, soms)
    ours, theirs = race({"ours": partial(som.fit, X), "minisom": fit}, rounds=6).values()
    errors = quality(X, som.codebook_)
    cells = {"data, map": case, "last σ": figure(som.sigma[1])}
    cells |= speed_up(ours, theirs, "MiniSom", 100, errors.is_within(their_errors))
    yield cells | {"fastsom's errors": errors, "MiniSom's errors": their_errors}
