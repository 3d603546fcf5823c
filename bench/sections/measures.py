"""The quality measures, and what they say of maps."""

from collections.abc import Iterator
from functools import partial

from sklearn import manifold

from bench.harness import Row, race, section, speed_up
from bench.workloads import load
from fastsom import SOM, metrics


@section("Trustworthiness beside scikit-learn")
def trustworthiness() -> Iterator[Row]:
    """10 neighbours of the first 10,000 rows, placed by a 20 × 20 map of three epochs."""
    for workload, metric in {"fashion50": "euclidean", "termdoc": "cosine"}.items():
        X = load(workload)[:10_000]
        Y = SOM((20, 20), metric=metric, n_epochs=3).fit_transform(X)
        options = {"n_neighbors": 10, "metric": metric}
        calls = {m: partial(m.trustworthiness, X, Y, **options) for m in (metrics, manifold)}
        ours, theirs = race(calls, slow=[manifold], rounds=3).values()
        values = {"values": f"{ours.result:.5f} / {theirs.result:.5f}"}
        yield {"data": f"{workload}, {metric}"} | speed_up(ours, theirs, "scikit-learn", 5) | values
