"""Every call of a map, with each kind of input and of grid."""

import copy
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.harness import N_EPOCHS, Case, Row, figure, race, section
from bench.plain import PlainMap
from bench.workloads import Matrix, scaled
from fastsom import SOM, Grid

_DENSE, _SPARSE = Case("patches48", 30), Case("trigrams", 30)
_LOOKUPS = (
    "predict",
    "transform",
    "score_samples",
    "quantization_error",
    "topographic_error",
    "hits",
)
_GRID_CALLS = "fit", "fit, stochastic", "transform", "topographic_error", "inverse_transform"


def _holed(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape, np.float32) < 0.1, np.nan, X)


def _finished(call: Callable, *arguments: Any) -> Any:
    import dask

    result = call(*arguments)
    return dask.compute(result) if "dask" in repr(type(arguments[0])) else result


def _calls(som: SOM, X: Any) -> dict[str, Callable]:
    """Return what a fitted map does with rows, each without changing the map."""
    calls = {"fit": lambda X: copy.copy(som).fit(X)}
    calls["partial_fit"] = lambda X: copy.copy(som).partial_fit(X)
    calls |= {name: getattr(som, name) for name in (*_LOOKUPS, "impute")}
    calls["kneighbors"] = partial(som.kneighbors, n_neighbors=5)
    return {name: partial(_finished, call, X) for name, call in calls.items()}


def _other_calls(som: SOM, X: Matrix) -> dict[str, Callable]:
    stochastic = copy.copy(som).set_params(algorithm="stochastic", n_epochs=1)
    return {
        "fit, minibatch": partial(copy.copy(som).set_params(algorithm="minibatch").fit, X),
        "fit, stochastic": partial(stochastic.fit, X),
        "inverse_transform": partial(som.inverse_transform, som.transform(X)),
        "u_matrix": som.u_matrix,
    }


def _plain_calls(som: SOM, X: Matrix, side: int) -> dict[str, Callable]:
    plain = PlainMap(som.codebook_, side)
    calls = {name: partial(getattr(plain, name), X) for name in _LOOKUPS}
    calls["kneighbors"] = partial(plain.kneighbors, X, 5)
    calls["fit"] = partial(plain.fit, X, np.geomspace(side / 4, 1, N_EPOCHS))
    calls["partial_fit"] = partial(plain.fit, X, np.ones(1))
    if not sparse.issparse(X) and np.isnan(X).any():
        calls["impute"] = partial(plain.impute, X, 1.5 * som.quantization_error(X) ** 2)
    return calls


@section("Every call with every kind of input", "dask", "pandas")
def kinds() -> Iterator[Row]:
    """Each call's time, and how many times faster it is than plain NumPy; best of two.

    The yardstick, `bench/plain.py`, takes matrix products on all cores. It checks nothing, has its
    start given, and its winners are not exact. It gets an array where fastsom gets a frame or four
    Dask blocks. `fit` is the standard one, `kneighbors` finds five nodes, and NaN hides a tenth of
    the cells. The sparse rows are trigrams, of which there are 50,000, and all others patches48.
    """
    import dask.array as da
    import pandas as pd

    for n_rows, side in (2_000, 12), (200_000, 30):
        case, X = _DENSE._replace(full_side=side), _DENSE.load()[:n_rows]
        arrays = {"float32": X, "float64": X.astype(np.float64), "NaN": _holed(X)}
        arrays |= {"sparse": sparse.csr_array(_SPARSE.load()[:n_rows]), "frame": X, "Dask": X}
        wrapped = {"frame": pd.DataFrame(X), "Dask": da.from_array(X, (len(X) // 4, -1)).persist()}
        table: dict[str, Row] = {}
        for kind, array in arrays.items():
            som = case.som().fit(given := wrapped.get(kind, array))
            theirs = _plain_calls(som, array, case.side)
            for name, call in _calls(som, given).items():
                pair = {"ours": call} | ({"plain": theirs[name]} if name in theirs else {})
                ours, *plain = race(pair, rounds=2).values()
                ratios = [f"{figure(it.seconds / ours.seconds, 2)}×" for it in plain]
                cells = table.setdefault(name, {"size": f"{len(X):,}, {case.side} × {case.side}"})
                cells |= {"call": f"`{name}`", kind: ", ".join([str(ours), *ratios])}
        yield from table.values()


def _grids(side: int) -> dict[str, Grid]:
    is_node = np.hypot(*(np.indices((side, side)) - side / 2)) > side / 5
    hexagons = Grid(side, side, "hex")
    heads, columns = np.nonzero((ring := hexagons.neighbor_graph(1)[0]) >= 0)
    links = sparse.coo_array((np.ones(len(heads)), (heads, ring[heads, columns])))
    return {
        "rectangle": Grid(side, side),
        "hex": hexagons,
        "torus": Grid(side, side, wrap="both"),
        "holes": Grid.from_layout(np.where(is_node, is_node.cumsum().reshape(side, -1) - 1, -1)),
        "line": Grid(1, side * side),
        "graph": Grid.from_graph(links, hexagons.positions),
    }


@section("Every kind of grid")
def grids() -> Iterator[Row]:
    """The calls that depend on the grid, as multiples of their time on a rectangle; best of two.

    The rows are patches48, and σ is automatic. The line has as many nodes, and the graph is the hex
    lattice given by its edges. `fit` has 10 epochs, or one if stochastic.
    """
    for n_rows, side in (2_000, 12), (50_000, 30), (50_000, 80):
        X, side = _DENSE.load()[:n_rows], scaled(side, 6)
        soms = {name: SOM(grid, n_epochs=N_EPOCHS).fit(X) for name, grid in _grids(side).items()}
        calls = {name: _calls(som, X) | _other_calls(som, X) for name, som in soms.items()}
        for call in (*_GRID_CALLS, "u_matrix"):
            timings = race({name: own[call] for name, own in calls.items()}, rounds=2)
            base = timings.pop("rectangle")
            cells = {"size": f"{len(X):,}, {side} × {side}", "call": f"`{call}`", "rectangle": base}
            yield cells | {
                name: f"{it.seconds / base.seconds:.1f}×" for name, it in timings.items()
            }


def _cost(call: Callable) -> np.ndarray:
    """Return the seconds and the peak bytes of a call."""
    seconds = race({0: call}, rounds=3)[0].seconds
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


@section("Ten times the job", "dask")
def growth() -> Iterator[Row]:
    """How many times the time / the peak memory grow; best of three.

    The dense job is 20,000 rows of patches48 on 20 × 20, with a tenth of the cells hidden for
    `impute`. The sparse one is 5,000 rows of trigrams, without leave-one-out. Ten times the nodes
    are 63 × 63.
    """
    table: dict[str, Row] = {}
    for kind, X in ("dense", _DENSE.load()), ("sparse", _SPARSE.load()):
        few, costs = X[: X.shape[0] // 10], {}
        for job, rows, side in ("base", few, 20), ("rows", X, 20), ("nodes", few, 63):
            som = Case("", side).som(leave_one_out=False).fit(rows)
            calls = _calls(som, rows) | _other_calls(som, rows)
            if kind == "dense":
                calls["impute"] = partial(som.impute, _holed(rows))
            costs[job] = {name: _cost(call) for name, call in calls.items()}
        for name, base in costs.pop("base").items():
            for job, own in costs.items():
                ratios = " / ".join(f"{ratio:.1f}" for ratio in own[name] / base)
                table.setdefault(name, {"call": f"`{name}`"})[f"{kind}, 10× {job}"] = ratios
    yield from table.values()
