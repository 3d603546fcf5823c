"""The asv suite of the estimators that build on `SOM`."""

from functools import partial

from bench.workloads import load, scaled
from fastsom import GrowingSOM, LayeredSOM, SOMClassifier, SOMClustering, SOMRegressor

LAYERS = {"leading": range(10), "rest": range(10, 49)}
SIZES = {"small": (2_000, 10), "large": (60_000, 30)}
MODELS = {
    "SOMClustering": SOMClustering,
    "SOMClassifier": SOMClassifier,
    "SOMRegressor": SOMRegressor,
    "LayeredSOM": partial(LayeredSOM, layers=LAYERS),
    "LayeredSOM, mixed": partial(LayeredSOM, layers=LAYERS, layer_metrics={"rest": "manhattan"}),
    "GrowingSOM": lambda grid: GrowingSOM(max_nodes=grid[0] * grid[1]),
}


class Variants:
    params = (list(SIZES), list(MODELS))
    param_names = ("size", "model")
    timeout = 300

    def setup(self, size: str, model: str) -> None:
        n_rows, side = SIZES[size]
        data = load("fashion50")[:n_rows]
        self.X, self.y = data[:, 1:].copy(), data[:, 0].argsort().argsort() * 10 // len(data)
        self.model = MODELS[model]((scaled(side, 4),) * 2).fit(self.X, self.y)

    def time_fit(self, size: str, model: str) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, size: str, model: str) -> None:
        self.model.fit(self.X, self.y)

    def time_predict(self, size: str, model: str) -> None:
        self.model.predict(self.X)

    def track_score(self, size: str, model: str) -> float:
        return self.model.score(self.X, self.y)
