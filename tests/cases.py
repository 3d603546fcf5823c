"""Grids, data and Hypothesis strategies that the tests share."""

import os
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastsom import SOM, Grid
from tests import naive

ROOT = Path(__file__).parents[1]
ALGORITHMS = ("cmeans", "stochastic", "minibatch")
NEIGHBORHOODS = ("gaussian", "geometric", "bubble", "triangle", "epanechnikov", None)
STARTS = ("pca", "random_projection", "unit_grid", "random", "sample")
METRICS = ("euclidean", "cosine")
COMPILED_METRICS = (*METRICS, "correlation", "manhattan", "chebyshev", "tanimoto")
FLOATS = (np.float32, np.float64)

# Grids


@dataclass
class Case:
    """One grid, as the library and as `naive` know it."""

    grid: Grid
    geometry: naive.Geometry = field(repr=False)


def lattice_case(n_rows, n_cols, kind="rect", wrap=None):
    return Case(Grid(n_rows, n_cols, kind, wrap), naive.full_lattice(n_rows, n_cols, kind, wrap))


def holed_case(n_rows, n_cols, kind="rect", wrap=None, seed=0):
    """A lattice numbered at random, with a quarter of its cells missing."""
    n_cells = n_rows * n_cols
    numbers = np.maximum(np.arange(n_cells) - n_cells // 4, -1)
    layout = np.random.default_rng(seed).permutation(numbers).reshape(n_rows, n_cols)
    return Case(Grid.from_layout(layout, kind, wrap), naive.lattice(layout, kind, wrap))


def graph_case(n_nodes, degree, seed=0):
    """A random graph, which falls apart if `degree` is low."""
    rng = np.random.default_rng(seed)
    adjacency = rng.random((n_nodes, n_nodes)) < degree / (2 * n_nodes)
    positions = rng.random((n_nodes, 2))
    return Case(Grid.from_graph(adjacency, positions), naive.graph(adjacency, positions))


GRIDS = {
    "rect": lattice_case(4, 7),
    "hex": lattice_case(5, 4, "hex"),
    "line": lattice_case(1, 9),
    "column": lattice_case(9, 1),
    "ring": lattice_case(1, 9, wrap="cols"),
    "cylinder": lattice_case(5, 6, wrap="rows"),
    "torus": lattice_case(5, 7, wrap="both"),
    "hex-cylinder": lattice_case(5, 6, "hex", "cols"),
    "hex-torus": lattice_case(6, 5, "hex", "both"),
    "holes": holed_case(5, 6),
    "hex-torus-holes": holed_case(6, 5, "hex", "both"),
    "graph": graph_case(20, 4),
    "broken-graph": graph_case(20, 1),
}

seeds = st.integers(0, 2**32 - 1)


@st.composite
def grid_cases(draw):
    """Every kind of grid, down to sizes where two offsets reach one node."""
    form = draw(st.sampled_from(["full", "full", "holed", "graph"]))
    if form == "graph":
        return graph_case(draw(st.integers(1, 40)), draw(st.integers(1, 5)), draw(seeds))
    kind = draw(st.sampled_from(["rect", "hex"]))
    wrap = draw(st.sampled_from([None, "rows", "cols", "both"]))
    n_rows, n_cols = draw(st.integers(1, 9)), draw(st.sampled_from([1, 2, 3, 4, 5, 8, 17, 35]))
    if kind == "hex" and wrap in ("rows", "both"):
        n_rows += n_rows % 2
    if form == "holed":
        return holed_case(n_rows, n_cols, kind, wrap, draw(seeds))
    return lattice_case(n_rows, n_cols, kind, wrap)


# Keywords that both `SOM` and `naive.pulls` take.
neighborhoods = st.fixed_dictionaries(
    {
        "neighborhood": st.sampled_from(NEIGHBORHOODS),
        "sigma": st.sampled_from([1.0, 0.25, 0.5, 0.7, 1.5, 2.0, 3.3, 20.0]),
        "max_width": st.sampled_from([None, None, None, 0, 1, 2, 3, 50]),
        "ring_decay": st.sampled_from([0.25, 0.0, 0.6, 1.0]),
    }
)

# Data


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def low_rank(n_rows, width, seed=0):
    """Rows near a space of four dimensions, as most real data is."""
    signal = normal(n_rows, 4, seed=seed) * [4, 3, 1, 0.5] @ normal(4, width, seed=99)
    return signal + 0.02 * normal(n_rows, width, seed=seed + 1)


def four_clusters(seed=0):
    """103 points in the unit square: two round clusters and two long ones."""
    centres = np.array([[0.2, 0.1], [0.75, 0.2], [0.5, 0.9], [0.95, 0.8]])
    spreads = np.array([[0.06, 0.06], [0.06, 0.06], [0.1, 0.05], [0.07, 0.15]])
    cluster = np.arange(103) % 4
    return centres[cluster] + spreads[cluster] * normal(103, 2, seed=seed)


def with_holes(X, share, value=np.nan, seed=0):
    """A copy in which a random share of the cells is missing, or holds `value`."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, value, X).astype(X.dtype)


def documents(n_rows, n_terms, length=12, n_topics=6, seed=0):
    """Sparse weighted word counts, half from a row's topic and half from all words; and topics."""
    rng = np.random.default_rng(seed)
    topics, shape = np.arange(n_rows) % n_topics, (n_rows, length)
    on_topic = topics[:, None] + n_topics * rng.integers(max(1, n_terms // 60), size=shape)
    terms = np.where(rng.random(shape) < 0.5, on_topic, rng.integers(n_terms, size=shape))
    cells = np.repeat(np.arange(n_rows), length), terms.ravel()
    return sparse.csr_array((0.5 + rng.random(terms.size), cells), (n_rows, n_terms)), topics


# Hard data. Each function turns plain points into ones that fast arithmetic gets wrong. The first
# `n_nodes` of them serve as nodes and the others as rows.


def _clusters(gap):
    def harden(points, n_nodes, rng):
        centres = gap * rng.standard_normal((3, points.shape[1]))
        return points + centres[rng.integers(3, size=len(points))]

    return harden


def _sentinels(value, in_nodes, in_rows):
    def harden(points, n_nodes, rng):
        chance = np.where(np.arange(len(points)) < n_nodes, in_nodes, in_rows)
        marked = np.flatnonzero(rng.random(len(points)) < chance)
        points[marked, rng.integers(min(2, points.shape[1]), size=len(marked))] = value
        return points

    return harden


def _duplicate_nodes(points, n_nodes, rng):
    points[:n_nodes] = points[rng.integers(1 + n_nodes // 8, size=n_nodes)]
    return points


def _nodes_a_bit_apart(points, n_nodes, rng):
    points = _duplicate_nodes(points, n_nodes, rng)
    points[:n_nodes] *= 1 + rng.choice([1e-7, 2e-16], (n_nodes, 1)) * rng.normal(size=(n_nodes, 1))
    return points


def _rows_on_nodes(points, n_nodes, rng):
    return np.vstack([points[:n_nodes], rng.choice(points[:n_nodes], len(points) - n_nodes)])


def _rows_midway(points, n_nodes, rng):
    """Each row is as far from one node as from that node's nearest, but for rounding."""
    nodes = points[:n_nodes]
    closest = naive.nearest(nodes, nodes, 2)[1][:, -1]
    return np.vstack([nodes, rng.choice((nodes + nodes[closest]) / 2, len(points) - n_nodes)])


def _same_terms_in_another_order(points, n_nodes, rng):
    """All distances of a row are equal, but for the order in which they are added."""
    points[:n_nodes] = rng.permuted(np.tile(points[0], (n_nodes, 1)), axis=1)
    points[n_nodes:] = points[n_nodes:, :1]
    return points


def _scaled_nodes(factor):
    def harden(points, n_nodes, rng):
        points[:n_nodes] *= factor
        return points

    return harden


HARD = {
    "plain": lambda points, n_nodes, rng: points,
    "far-from-origin": lambda points, n_nodes, rng: points + 1e6,
    "tight-clusters": _clusters(1e3),
    "tighter-clusters": _clusters(1e7),
    "9999-in-rows": _sentinels(-9999, 0, 0.1),
    "9999-in-nodes": _sentinels(-9999, 0.1, 0),
    "9999-in-both": _sentinels(-9999, 0.3, 0.3),
    "1e37-in-rows": _sentinels(9.97e36, 0, 0.1),
    "1e37-in-nodes": _sentinels(9.97e36, 0.1, 0),
    "1e37-in-both": _sentinels(9.97e36, 0.1, 0.1),
    "1e37-mostly": _sentinels(9.97e36, 0.95, 0.95),
    "1e-25": lambda points, n_nodes, rng: points * 1e-25,
    "1e25": lambda points, n_nodes, rng: points * 1e25,
    "float32-subnormal": lambda points, n_nodes, rng: points * 1e-43,
    "float32-largest": lambda points, n_nodes, rng: points / abs(points).max() * 3.4e38,
    "feature-scales": lambda points, n_nodes, rng: points * 10 ** rng.normal(0, 4, points.shape[1]),
    "row-scales": lambda points, n_nodes, rng: (
        points * 10 ** rng.uniform(-25, 25, (len(points), 1))
    ),
    "integer-ties": lambda points, n_nodes, rng: np.round(points / points.std()),
    "decimal-ties": lambda points, n_nodes, rng: np.round(points / points.std()) * 0.1,
    "constant": lambda points, n_nodes, rng: np.full_like(points, 0.1),
    "duplicate-nodes": _duplicate_nodes,
    "nodes-a-bit-apart": _nodes_a_bit_apart,
    "rows-on-nodes": _rows_on_nodes,
    "rows-midway": _rows_midway,
    "reordered-terms": _same_terms_in_another_order,
    "shrunken-nodes": _scaled_nodes(1e-6),
    "distant-nodes": _scaled_nodes(1e15),
}


# The search picks its path from the sizes and the data: (rows, nodes, width, maker).
PATHS = {
    "scan": (11, 203, 9, normal),
    "exhaustive": (333, 101, 7, normal),
    "pruned-narrow": (1031, 403, 2, normal),
    "pruned": (1061, 229, 13, low_rank),
    "sketched": (2051, 163, 101, low_rank),
}


def hard_data(name, n_rows, n_nodes, width, make=normal, seed=0):
    """Return rows and nodes."""
    points = make(n_nodes + n_rows, width, seed=seed)
    points = HARD[name](points, n_nodes, np.random.default_rng(seed))
    return points[n_nodes:], points[:n_nodes]


# Checks


def line_of(C, **params):
    return SOM.from_codebook(C, (1, len(C)), **params)


def assert_exact_search(X, C, counts=(1, 2, 7), metric="euclidean"):
    """Check the winners, and the nearest nodes for each of `counts`. `X` may be sparse."""
    som = line_of(C, metric=metric)
    distances, nodes = naive.nearest(dense(X), C, max(counts), metric)
    assert_array_equal(som.predict(X), nodes[:, 0])
    for k in {min(k, len(C)) for k in counts}:
        found = som.kneighbors(X, k)
        assert_array_equal(found[1], nodes[:, :k])
        assert_allclose(found[0], distances[:, :k], rtol=1e-5)


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def readings(som, X):
    """The result of every method that takes rows."""
    names = "predict", "transform", "hits", "score_samples", "score", "topographic_error", "impute"
    results = {name: np.asarray(dense(getattr(som, name)(X))) for name in names}
    return results | dict(zip(("distances", "nodes"), som.kneighbors(X, 3), strict=True))


def assert_same_readings(som, X, other, other_X, tolerance=0):
    expected = readings(other, other_X)
    for name, values in readings(som, X).items():
        assert_allclose(values, expected[name], tolerance, tolerance, err_msg=name)


def peak_memory(job):
    """The most bytes that a second run of `job` holds; the first one may compile."""
    job()
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def trained(X, C, grid, sample_weight=None, **params):
    """Return the codebook after a run from `C`: by default, one epoch in row order."""
    params = {"n_epochs": 1, "shuffle": False, "tol": 0} | params
    return SOM(grid, init=C, **params).fit(X, sample_weight=sample_weight).codebook_


def assert_close(actual, expected, tolerance=1e-9):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def run_alone(check, folder=ROOT, **variables):
    """Call `check` in a new process with these environment variables."""
    code = (
        f"import tests.conftest; from {check.__module__} import {check.__name__} as check; check()"
    )
    environment = os.environ | variables | {"PYTHONPATH": str(ROOT)}
    options = {"env": environment, "cwd": folder, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", code], **options)
    assert result.returncode == 0, result.stderr


HAS_CALLBACKS = find_spec("sklearn.callback") is not None
needs_callbacks = pytest.mark.skipif(not HAS_CALLBACKS, reason="needs scikit-learn 1.9")


class Watcher(import_module("sklearn.callback").FitCallback if HAS_CALLBACKS else object):
    """A callback that records a fit, and calls ``after_epoch(n_epochs)`` for whether to stop."""

    def __init__(self, after_epoch=lambda n_epochs: False):
        self.after_epoch, self.events, self.snapshots = after_epoch, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        if context.task_name != "epoch":
            return False
        self.snapshots.append(fitted_estimator)
        return self.after_epoch(fitted_estimator.n_epochs_)
