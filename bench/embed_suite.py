"""The asv suite of `fastsom.embed` and `fastsom.metrics`: every public call, at two sizes."""

import numpy as np

from bench.harness import Case
from bench.workloads import load, scaled
from fastsom import embed, metrics

SIZES = {"small": 500, "large": 4_000}

MEASURES = {
    "neighbors_kept": lambda b: metrics.neighbors_kept(b.X, b.Y),
    "trustworthiness": lambda b: metrics.trustworthiness(b.X, b.Y),
    "continuity": lambda b: metrics.continuity(b.X, b.Y),
    "distortion": lambda b: metrics.distortion(b.som, b.X),
    "topographic_product": lambda b: metrics.topographic_product(b.som),
    "purity": lambda b: metrics.purity(b.som, b.X, b.labels),
    "rows_per_node": lambda b: metrics.rows_per_node(b.som, b.X),
    "top_features": lambda b: metrics.top_features(b.som),
    "compare": lambda b: embed.compare(b.X, random_state=0),
}


class Embeddings:
    params = (list(SIZES), ["fashion50", "termdoc"], list(embed.comparison.METHODS))
    param_names = ("size", "data", "method")
    timeout = 300

    def setup(self, size: str, data: str, method: str) -> None:
        X, n_rows = load(data), scaled(SIZES[size], 60)
        self.X, self.new = X[:n_rows], X[n_rows : 2 * n_rows]
        self.model = embed.comparison.METHODS[method](metric="cosine", random_state=0).fit(self.X)

    def time_fit(self, *_: str) -> None:
        self.model.fit(self.X)

    def time_transform(self, *_: str) -> None:
        self.model.transform(self.new)

    def peakmem_fit(self, *_: str) -> None:
        self.model.fit(self.X)

    def track_neighbors_kept(self, *_: str) -> float:
        return metrics.neighbors_kept(self.X, self.model.embedding_, metric="cosine")


class Measures:
    params = (list(SIZES), list(MEASURES))
    param_names = ("size", "call")
    timeout = 300

    def setup(self, size: str, call: str) -> None:
        self.X = load("fashion50")[: scaled(SIZES[size], 60)]
        self.som = Case("fashion50", int(SIZES[size] ** 0.5) // 2).som().fit(self.X)
        self.Y, self.labels = self.som.transform(self.X), np.sign(self.X[:, 0])

    def time_call(self, size: str, call: str) -> None:
        MEASURES[call](self)
