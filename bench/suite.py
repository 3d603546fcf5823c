"""The asv suite: every public call of `SOM` and `Grid`, at a small and a large size."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

import fastsom
from bench.harness import Case
from fastsom import SOM, Grid, io

SIZES = {"small": (Case("fashion50", 10), 2_000), "large": (Case("fashion50", 50), 60_000)}

MAP_CALLS = {
    "fit_predict": lambda b: b.case.som().fit_predict(b.X),
    "fit_transform": lambda b: b.case.som().fit_transform(b.X),
    "partial_fit": lambda b: SOM(b.som.grid_, random_state=0).partial_fit(b.X),
    "from_codebook": lambda b: SOM.from_codebook(b.som.codebook_, b.som.grid_),
    "predict": lambda b: b.som.predict(b.X),
    "transform": lambda b: b.som.transform(b.X),
    "inverse_transform": lambda b: b.som.inverse_transform(b.positions),
    "kneighbors": lambda b: b.som.kneighbors(b.X, 5),
    "score": lambda b: b.som.score(b.X),
    "score_samples": lambda b: b.som.score_samples(b.X),
    "quantization_error": lambda b: b.som.quantization_error(b.X),
    "topographic_error": lambda b: b.som.topographic_error(b.X),
    "hits": lambda b: b.som.hits(b.X),
    "u_matrix": lambda b: b.som.u_matrix(),
    "impute": lambda b: b.som.impute(b.holed),
    "save": lambda b: b.som.save(b.path),
    "load": lambda b: fastsom.load(b.path),
    "write_cod": lambda b: io.write_cod(b.som, b.path),
    "read_cod": lambda b: io.read_cod(b.path),
    "write_wts": lambda b: io.write_wts(b.som, b.path),
    "read_wts": lambda b: io.read_wts(b.path),
    "fit_file": lambda b: b.case.som().fit(np.load(b.path.with_suffix(".npy"), mmap_mode="r")),
    "fit_checkpoint": lambda b: (b.case.som().fit(b.X, checkpoint=b.path), b.path.unlink()),
}
WRITERS = {"load": "save", "read_cod": "write_cod", "read_wts": "write_wts"}

# Each call makes its own grid, because a grid remembers what it has worked out.
GRID_CALLS = {
    "Grid": lambda b: Grid(b.side, b.side),
    "from_layout": lambda b: Grid.from_layout(b.layout),
    "from_graph": lambda b: Grid.from_graph(b.adjacency),
    "positions": lambda b: Grid(b.side, b.side, "hex").positions,
    "neighbor_graph": lambda b: Grid(b.side, b.side).neighbor_graph(),
    "neighbor_graph_of_graph": lambda b: Grid.from_graph(b.adjacency).neighbor_graph(),
    "reshape": lambda b: Grid(b.side, b.side).reshape(b.layout.ravel()),
}


def _load(size: str) -> tuple[Case, np.ndarray]:
    case, n_rows = SIZES[size]
    return case, case.load()[:n_rows]


class Fit:
    params = (list(SIZES), ["cmeans", "stochastic", "minibatch"])
    param_names = ("size", "algorithm")
    timeout = 300

    def setup(self, size: str, algorithm: str) -> None:
        case, self.X = _load(size)
        self.som = case.som(algorithm=algorithm)

    def time_fit(self, *_: str) -> None:
        self.som.fit(self.X)

    def peakmem_fit(self, *_: str) -> None:
        self.som.fit(self.X)

    def track_quantization_error(self, *_: str) -> float:
        return self.som.fit(self.X).quantization_error(self.X)

    def track_topographic_error(self, *_: str) -> float:
        return self.som.fit(self.X).topographic_error(self.X)


class Map:
    params = (list(SIZES), list(MAP_CALLS))
    param_names = ("size", "call")
    timeout = 300

    def setup_cache(self) -> dict[str, SOM]:
        """Fit in another process, so that training does not set the calls' peak memory."""
        data = {size: _load(size) for size in SIZES}
        return {size: case.som().fit(X) for size, (case, X) in data.items()}

    def setup(self, soms: dict[str, SOM], size: str, call: str) -> None:
        self.som, self.call = soms[size], MAP_CALLS[call]
        self.case, self.X = _load(size)
        rng = np.random.default_rng(0)
        self.positions = rng.uniform(0, self.case.side - 1, (len(self.X), 2))
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "map")
        if call == "impute":
            self.holed = np.where(rng.random(self.X.shape, np.float32) < 0.1, np.nan, self.X)
        if call in WRITERS:
            MAP_CALLS[WRITERS[call]](self)
        if call == "fit_file":
            np.save(self.path, self.X)

    def teardown(self, *_: object) -> None:
        self.folder.cleanup()

    def time_call(self, *_: object) -> None:
        self.call(self)

    def peakmem_call(self, *_: object) -> None:
        self.call(self)


class Grids:
    params = (list(SIZES), list(GRID_CALLS))
    param_names = ("size", "call")

    def setup(self, size: str, call: str) -> None:
        self.side, self.call = SIZES[size][0].side, GRID_CALLS[call]
        self.layout = np.random.default_rng(0).permutation(self.side**2).reshape(self.side, -1)
        line = sparse.eye_array(self.side, k=1)
        self.adjacency = sparse.kronsum(line, line)

    def time_call(self, *_: str) -> None:
        self.call(self)

    def peakmem_call(self, *_: str) -> None:
        self.call(self)
