"""The stochastic rule."""

from collections.abc import Iterator
from functools import partial

from bench import peers
from bench.harness import CROPS, SMALL_CROPS, Case, Row, quality, race, section, speed_up, verdict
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
        ours, theirs = race(fits, slow=["numbasom"]).values()
        our_errors, their_errors = quality(X, som.codebook_), quality(X, theirs.result)
        errors = {
            "fastsom's errors": our_errors,
            "numbasom's errors": their_errors,
            "as good": verdict(our_errors.is_within(their_errors)),
        }
        yield {"data, map": case} | speed_up(ours, theirs, "numbasom", target) | errors


@section("Small data beside MiniSom", "minisom")
def small() -> Iterator[Row]:
    """300 stochastic epochs, each library with its default schedules; best of six."""
    case, n_epochs = Case("clusters2", 12), scaled(300, 3)
    X = case.load()
    som = case.som(algorithm="stochastic", sigma="auto", n_epochs=n_epochs)
    fits = {"ours": partial(som.fit, X), "minisom": peers.minisom(X, case.side, n_epochs)}
    ours, theirs = race(fits, rounds=6).values()
    errors = {
        "fastsom's errors": quality(X, som.codebook_),
        "MiniSom's errors": quality(X, theirs.result),
    }
    yield {"data, map": case} | speed_up(ours, theirs, "MiniSom", 100) | errors
