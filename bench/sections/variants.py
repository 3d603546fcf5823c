"""Clusters, predictions, layers and growth."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_predict

from bench import outside
from bench.harness import Row, Timing, figure, race, section, speed_up, verdict
from bench.workloads import load, scaled
from fastsom import GrowingSOM, LayeredSOM, SOMClassifier, SOMClustering, SOMOutlierDetector


@section("Clustering beside pyFlowSOM")
def clustering() -> Iterator[Row]:
    """Ten made clusters in 32 features, each library at its defaults.

    Both label every row; only fastsom also clusters the nodes, of which it has 900 to pyFlowSOM's
    100. pyFlowSOM takes only float64. It needs NumPy 1, so it runs in an environment of its own:

    ```sh
    python -m venv ../peers && ../peers/bin/pip install pyFlowSOM dbgsom line_profiler numba
    export FASTSOM_BENCH_PEER_PYTHON=../peers/bin/python
    ```
    """
    X, y = make_blobs(scaled(1_000_000, 600), 32, centers=10, cluster_std=3, random_state=0)
    theirs, version = outside.in_python("pyFlowSOM", X)
    for dtype in ("float32", "float64"):
        ours = race({"ours": partial(SOMClustering(n_clusters=10).fit, X.astype(dtype))})["ours"]
        agreement = {"adjusted Rand index": figure(adjusted_rand_score(y, ours.result.labels_))}
        case = {"data": f"{len(X):,} × 32, {dtype}"}
        yield case | speed_up(ours, theirs, f"pyFlowSOM {version}", 20) | agreement


@section("Outliers beside IsolationForest")
def isolation() -> Iterator[Row]:
    """Each fits the rows and then scores them, at its defaults and on all cores."""

    def run(model: Any, X: np.ndarray) -> np.ndarray:
        return model.fit(X).score_samples(X)

    for workload in ("pixels3", "crops32", "words50", "patches48", "fashion784"):
        X = load(workload)
        models = {"ours": SOMOutlierDetector(), "theirs": IsolationForest(n_jobs=-1)}
        times = race({name: partial(run, model, X) for name, model in models.items()}, rounds=2)
        yield {"data": workload} | speed_up(*times.values(), "IsolationForest", 2)


@section("Classification beside kohonen's xyf")
def classification() -> Iterator[Row]:
    """Digits, five shuffled folds, each library at its defaults; times are for all five.

    kohonen is Debian's `r-cran-kohonen`. A row that it leaves without an answer counts as wrong.
    """
    X, y = (part[: scaled(1797, 200)] for part in load_digits(return_X_y=True))
    side, folds = scaled(15, 4), np.empty(len(y), int)
    for fold, (_, held) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
        folds[held] = fold
    model, splits = SOMClassifier((side, side)), PredefinedSplit(folds)
    ours = race({"ours": partial(cross_val_predict, model, X, y, cv=splits)})["ours"]
    theirs = outside.in_r("xyf", side, X=X, y=y, folds=folds) or _absent("answers")
    accuracy = np.mean(ours.result == y)
    yield {
        "map": f"{side} × {side}",
        "fastsom": ours,
        "xyf": Timing(float(theirs["seconds"]), None),
        "fastsom's accuracy": f"{accuracy:.3f}",
        "xyf's accuracy": f"{np.mean(theirs['answers'] == y):.3f}",
        "target": "≥ 0.975",
        "": verdict(accuracy >= 0.975),
    }


@section("Layers beside kohonen's supersom")
def layers() -> Iterator[Row]:
    """The yeast data of `r-cran-kohonen`: 800 genes in six layers, with gaps.

    Each library trains at its defaults, and supersom gets fastsom's layer weights. It leaves out
    the rows that lack a whole layer, and its time is the best of three. The errors are
    quantization errors on the weighted columns. With Manhattan layers the two libraries add up
    different distances, so there are none to compare.
    """
    toy = {"X": load("digits")[:200, :18], "widths": np.full(6, 3), "version": np.zeros(1)}
    yeast = outside.in_r("yeast") or toy
    X, widths = yeast["X"], yeast["widths"].astype(int)
    peer = f"kohonen {'.'.join(map(str, yeast['version'].astype(int)))}"
    columns = dict(
        zip("abcdef", np.split(np.arange(X.shape[1]), widths.cumsum()[:-1]), strict=True)
    )
    for full_side, manhattan in ((8, ""), (8, "cf"), (16, ""), (16, "cf")):
        side, metrics = scaled(full_side, 3), dict.fromkeys(manhattan, "manhattan")
        som = LayeredSOM((side, side), layers=columns, layer_metrics=metrics)
        ours = race({"ours": partial(som.fit, X)})["ours"]
        factors = np.array(list(som.layer_factors_.values()))
        names = [metrics.get(name, "sumofsquares") for name in columns]
        theirs = outside.in_r("supersom", side, *names, factors=factors) or _absent()
        row = {"map": f"{side} × {side}", "Manhattan layers": len(manhattan)}
        row |= speed_up(ours, Timing(float(theirs["seconds"]), None), peer, 10)
        if "codebook" in theirs and not manhattan:
            scales = np.sqrt(np.repeat(factors, widths))
            for name, nodes in {"fastsom": som.codebook_, "kohonen": theirs["codebook"]}.items():
                distances = nan_euclidean_distances(X * scales, nodes * scales)
                row[f"{name}'s error"] = figure(distances.min(axis=1).mean())
        yield row


@section("Growing maps beside dbgsom")
def growing() -> Iterator[Row]:
    """The peer grows as far as it will, and fastsom to the same count. Both take float64.

    The errors are quantization errors. dbgsom runs in the same environment as pyFlowSOM.
    """
    large = {"max_neurons": 200, "spreading_factor": 0.9}
    for workload, params in (("digits", {}), ("digits", large), ("fashion50", large)):
        X = load(workload)[: scaled(20_000, 200)].astype(np.float64)
        theirs, version = outside.in_python("dbgsom", X, **params)
        their_nodes = X[:9] if theirs.result is None else theirs.result
        som = GrowingSOM(max_nodes=len(their_nodes))
        ours = race({"ours": partial(som.fit, X)})["ours"]
        our_error, their_error = (
            cdist(X, nodes).min(axis=1).mean() for nodes in (som.codebook_, their_nodes)
        )
        errors = {
            "fastsom's error": figure(our_error, 4),
            "dbgsom's error": figure(their_error, 4),
            "as good": verdict(our_error <= their_error),
        }
        case = {"data": f"{workload}, {len(X):,} rows", "nodes": len(their_nodes)}
        yield case | speed_up(ours, theirs, f"dbgsom {version}", 10) | errors


def _absent(*names: str) -> dict[str, np.ndarray]:
    """Return what stands for a peer's tables in a toy run without it."""
    return dict.fromkeys(("seconds", *names), np.array(math.nan))
