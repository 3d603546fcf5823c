"""The answers on labelled public data, beside the plain alternatives."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.metrics import adjusted_rand_score, average_precision_score, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

from bench.harness import Row, section
from bench.workloads import is_toy
from fastsom import SOM, SOMClustering, SOMOutlierDetector, SOMRegressor

VARIABLE = "FASTSOM_BENCH_SUITES"
_MOST_PEER_ROWS = 8000


def are_at_hand() -> bool:
    """Return whether the user has named a folder of suites, or made data stands in for one."""
    return is_toy() or VARIABLE in os.environ


def _means(pattern: str, score: Callable[[np.ndarray, np.ndarray], dict]) -> Iterator[Row]:
    """Yield the mean scores of the .npz files in each folder that matches."""
    suites = {"made": [dict(zip("Xy", make_blobs([280, 20], 4, random_state=0), strict=True))]}
    if not is_toy():
        folders = sorted(Path(os.environ[VARIABLE]).glob(pattern))
        suites = {it.name: list(map(np.load, sorted(it.glob("*.npz")))) for it in folders}
    for name, sets in suites.items():
        scores = [score(arrays["X"], arrays["y"]) for arrays in sets]
        means = {key: f"{np.nanmean([it[key] for it in scores]):.3f}" for key in scores[0]}
        yield {"suite": name, "sets": len(sets)} | means


@section("Clusters of labelled data")
def clusters() -> Iterator[Row]:
    """The mean adjusted Rand index, with the true count given to all but `"auto"`.

    This and the next three sections read the folder that `FASTSOM_BENCH_SUITES` names. Each suite
    is a folder of `.npz` files with `X` and `y`, at `clusters/*`, `outliers*` or `regression*`.
    Rows labelled -1 are fitted but not scored. The peers see at most 8,000 rows of a set.

    Shapes and tables are mostly from Gagolewski's clustering benchmarks (2022), and cytometry from
    FlowSOM, HIPC and FlowCAP. Wide has single cells (10x Genomics' PBMC), one-hot answers and
    images (UCI, MNIST, Fashion-MNIST), MiniLM vectors of WordNet's glosses, and three made sets.
    The defaults were chosen on those four, and settings near them move each mean by about 0.02.
    The suites called *aside*, mostly of UCI tables, played no part in any choice.
    """

    def score(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        def agreement(truth: np.ndarray, found: np.ndarray) -> float:
            return adjusted_rand_score(truth[truth >= 0], found[truth >= 0])

        count = int(y.max()) + 1
        few = np.random.default_rng(0).permutation(len(y))[:_MOST_PEER_ROWS]
        shape = "full" if X.shape[1] <= 64 else "diag"
        peers: dict[str, Any] = {
            "k-means": KMeans(count, n_init=5, random_state=0),
            "Ward": AgglomerativeClustering(count),
            "Gaussian mixture": GaussianMixture(count, covariance_type=shape, random_state=0),
        }
        ours = {"fastsom": SOMClustering(n_clusters=count), '"auto"': SOMClustering()}
        return {name: agreement(y, it.fit_predict(X)) for name, it in ours.items()} | {
            name: agreement(y[few], peer.fit_predict(X[few].astype(float)))
            for name, peer in peers.items()
        }

    return _means("clusters/*", score)


@section("Outliers of labelled data")
def outliers() -> Iterator[Row]:
    """Means over standardised tables, beside `IsolationForest`. Outliers is from ADBench (2022).

    Alarms are the share of fresh normal rows that `contamination=0.01` marks after training on
    1,000 normal rows, on the sets that have 300 more.
    """

    def score(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        X, found = scale(X.astype(float)), {}
        for name, model in (
            ("", SOMOutlierDetector()),
            ("forest's ", IsolationForest(random_state=0)),
        ):
            strangeness = -model.fit(X).score_samples(X)
            found[f"{name}ROC AUC"] = roc_auc_score(y, strangeness)
            found[f"{name}average precision"] = average_precision_score(y, strangeness)
        size = 100 if is_toy() else 1000
        seen, fresh = np.split(np.random.default_rng(0).permutation(X[y == 0]), [size])
        detector = SOMOutlierDetector(contamination=0.01).fit(seen)
        alarms = np.mean(detector.predict(fresh) < 0) if len(fresh) >= 0.3 * size else np.nan
        return found | {"alarms": alarms}

    return _means("outliers*", score)


@section("Regression of labelled data")
def regression() -> Iterator[Row]:
    """The mean R² in four shuffled folds, on tables mostly from UCI, R's packages and RAIL."""

    def score(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        run = partial(cross_val_score, X=X, y=y, cv=KFold(4, shuffle=True, random_state=0))
        return {"fastsom": run(SOMRegressor()).mean(), "10-NN": run(KNeighborsRegressor(10)).mean()}

    return _means("regression*", score)


@section("Imputing labelled data")
def imputing() -> Iterator[Row]:
    """The mean RMSE on standardised tables with 15% of the cells hidden, over five such choices."""

    def score(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        X, errors = scale(X.astype(float)), []
        for seed in range(5):
            is_hidden = np.random.default_rng(seed).random(X.shape) < 0.15
            rows = np.where(is_hidden, np.nan, X)
            both = SOM().fit(rows).impute(rows), KNNImputer().fit_transform(rows)
            errors.append([np.sqrt(np.mean((it - X)[is_hidden] ** 2)) for it in both])
        return dict(zip(("fastsom", "KNNImputer"), np.mean(errors, axis=0), strict=True))

    return _means("clusters/tables", score)
