"""Each update rule against its naive form."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from minisom import MiniSom
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans

from fastsom import SOM, Grid
from fastsom.grid import topology
from tests import naive
from tests.cases import (
    ALGORITHMS,
    FLOATS,
    GRIDS,
    METRICS,
    NEIGHBORHOODS,
    assert_close,
    grid_cases,
    low_rank,
    neighborhoods,
    normal,
    peak_memory,
    seeds,
    trained,
)

KINDS_OF_GRID = "rect", "hex-torus-holes", "graph"  # `test_rule_on_any_grid` has the others
no_neighbors = st.sampled_from(
    [{"neighborhood": None}, {"max_width": 0}, {"neighborhood": "geometric", "max_width": 0}]
)


@given(st.integers(1, 300), st.integers(1, 30), st.integers(1, 9), no_neighbors, seeds)
def test_without_neighbors_cmeans_is_lloyd(n_rows, n_nodes, width, params, seed):
    X, start = np.split(normal(n_rows + n_nodes, width, seed=seed), [n_rows])
    C = start
    for n_epochs in range(1, 5):
        C = naive.lloyd_step(X, C)
        assert_close(trained(X, start, (1, n_nodes), n_epochs=n_epochs, **params), C)


@given(st.integers(1, 12), st.integers(1, 9), st.integers(1, 8), no_neighbors, seeds)
def test_without_neighbors_cmeans_is_scikit_learns_kmeans(n_nodes, width, n_epochs, params, seed):
    X = normal(200, width, seed=seed)
    C = start = X[:n_nodes]
    for _ in range(n_epochs):
        assume(len(set(naive.winners(X, C))) == n_nodes)  # KMeans moves an empty node
        C = naive.lloyd_step(X, C)
    kmeans = KMeans(n_nodes, init=start, n_init=1, max_iter=n_epochs, tol=0).fit(X)
    som = SOM((1, n_nodes), init=start, n_epochs=n_epochs, tol=0, **params).fit(X)
    assert_close(som.codebook_, kmeans.cluster_centers_)
    assert_array_equal(som.labels_, kmeans.labels_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("neighborhood", NEIGHBORHOODS)
@pytest.mark.parametrize("name", KINDS_OF_GRID)
def test_rule_on_each_grid_as_sigma_and_rate_fall(name, neighborhood, algorithm):
    case = GRIDS[name]
    X, start = normal(9, 3), normal(len(case.grid), 3, seed=1)
    C = start
    for sigma, alpha in [(2.5, 0.4), (1.5, 0.3), (0.5, 0.2)]:
        h = naive.pulls(case.geometry, neighborhood, sigma)
        C = naive.epoch(algorithm, X, C, h, alpha, np.ones(len(X)))
    params = {"sigma": (2.5, 0.5), "learning_rate": (0.4, 0.2), "schedule": "linear", "n_epochs": 3}
    params |= {"algorithm": algorithm, "neighborhood": neighborhood}
    assert_close(trained(X, start, case.grid, **params), C)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@settings(max_examples=120)
@given(
    case=grid_cases(),
    params=neighborhoods,
    width=st.integers(2, 9),
    batch_size=st.sampled_from([None, 1, 4]),
    metric=st.sampled_from(METRICS),
    is_weighted=st.booleans(),
    seed=seeds,
)
def test_rule_on_any_grid(algorithm, case, params, width, batch_size, metric, is_weighted, seed):
    X, C = np.split(normal(13 + len(case.grid), width, seed=seed), [13])
    weights = np.linspace(0.2, 1.5, 13) if is_weighted else np.ones(13)
    batch_size = None if algorithm == "stochastic" else batch_size
    h = naive.pulls(case.geometry, **params)
    expected = naive.epoch(algorithm, X, C, h, 0.4, weights, batch_size, metric)
    params = params | {"algorithm": algorithm, "batch_size": batch_size, "metric": metric}
    assert_close(trained(X, C, case.grid, weights, learning_rate=0.4, **params), expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", KINDS_OF_GRID)
def test_rule_in_float32(name, metric, algorithm):
    case = GRIDS[name]
    X, C = np.split(normal(20 + len(case.grid), 5).astype(np.float32), [20])
    h = naive.pulls(case.geometry, "gaussian", 0.9)
    expected = naive.epoch(algorithm, X, C.astype(float), h, 0.3, np.ones(20), metric=metric)
    params = {"algorithm": algorithm, "metric": metric, "sigma": 0.9, "learning_rate": 0.3}
    assert_close(trained(X, C, case.grid, **params), expected, 1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("sigma", [0.6, 3.0, 12.0])
@pytest.mark.parametrize(
    "shape", [(11, 70, "rect", None), (37, 19, "hex", None), (18, 41, "hex", "both")], ids=str
)
@pytest.mark.slow
def test_rule_on_a_larger_map(shape, sigma, algorithm):
    X, C = normal(60, 3), normal(shape[0] * shape[1], 3, seed=1)
    h = naive.pulls(naive.full_lattice(*shape), "gaussian", sigma)
    expected = naive.epoch(algorithm, X, C, h, 0.1, np.ones(len(X)))
    params = {"algorithm": algorithm, "sigma": sigma, "learning_rate": 0.1}
    assert_close(trained(X, C, Grid(*shape), **params), expected)


@pytest.mark.parametrize("name", ["rect", "hex-torus", "hex-cylinder", "holes"])
@pytest.mark.parametrize("sigma", [0.3, 2.0])
@pytest.mark.parametrize("most_side", [0, 1024], ids=["stencils", "products"])
def test_wide_sums_are_spread_in_bands(most_side, sigma, name, monkeypatch):
    monkeypatch.setattr("fastsom.grid.stencil._MANY_VALUES", 0)
    monkeypatch.setattr("fastsom.grid.lattice._MOST_SIDE_FOR_PRODUCTS", most_side)
    case = GRIDS[name]
    X, C = np.split(normal(4 + len(case.grid), 140), [4])
    X[:3, :70] = 0
    expected = naive.cmeans_step(X, C, naive.pulls(case.geometry, "gaussian", sigma), 1, np.ones(4))
    assert_close(trained(X, C, case.grid, sigma=sigma), expected)


@pytest.mark.parametrize("algorithm", ["cmeans", "stochastic"])
@pytest.mark.parametrize("n_nodes", [200, 255, 300], ids=["tabled", "just-too-long", "walked"])
def test_rule_on_a_long_graph(n_nodes, algorithm):
    path, positions = np.eye(n_nodes, k=1, dtype=bool), normal(n_nodes, 2)
    X, C = normal(30, 3), normal(n_nodes, 3, seed=1)
    h = naive.pulls(naive.graph(path, positions), "gaussian", 100)
    expected = naive.epoch(algorithm, X, C, h, 0.1, np.ones(len(X)))
    params = {"algorithm": algorithm, "sigma": 100, "learning_rate": 0.1}
    assert_close(trained(X, C, Grid.from_graph(path, positions), **params), expected)


@pytest.mark.parametrize(("n_rows", "width", "side"), [(33_000, 2, 4), (1100, 120, 13)])
def test_several_cmeans_epochs_on_larger_data(n_rows, width, side):
    X, start = low_rank(n_rows, width), low_rank(side**2, width, seed=5)
    C, weights = start, 1 + np.arange(n_rows) % 3
    for sigma in naive.schedule("exponential", 3, 0.7, 3):
        h = naive.pulls(naive.full_lattice(side, side), "gaussian", sigma)
        C = naive.cmeans_step(X, C, h, 1, weights)
    assert_close(trained(X, start, (side, side), weights, sigma=(3, 0.7), n_epochs=3), C)


@given(grid_cases(), neighborhoods, st.sampled_from([0.0, 0.3, 1.0]), seeds)
def test_stuck_nodes_follow_their_neighbors(case, params, adjust_ratio, seed):
    X, C = np.split(5 + normal(2 + len(case.grid), 3, seed=seed), [2])
    expected = naive.cmeans_step(
        X, C, naive.pulls(case.geometry, **params), 1, np.ones(2), adjust_ratio
    )
    assert_close(trained(X, C, case.grid, adjust_ratio=adjust_ratio, **params), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@given(case=grid_cases(), params=neighborhoods, seed=seeds)
def test_only_nodes_with_weight_move(algorithm, dtype, case, params, seed):
    x, C = np.split(normal(1 + len(case.grid), 3, seed=seed).astype(dtype), [1])
    h = naive.pulls(case.geometry, **params)[naive.winners(x, C)[0]]
    options = {"algorithm": algorithm, "learning_rate": 0.5, "adjust_ratio": 0}
    has_moved = (trained(x, C, case.grid, **options, **params) != C).any(axis=1)
    assert not has_moved[h == 0].any()
    assert has_moved[h > 1e-3].all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("wrap", [None, "both"])
def test_hex_bubble_of_radius_one_moves_seven_nodes(wrap, algorithm):
    grid = Grid(8, 5, "hex", wrap)
    C = grid.positions
    params = {"neighborhood": "bubble", "sigma": 1, "learning_rate": 0.5, "adjust_ratio": 0}
    for node in (grid.layout if wrap else grid.layout[1:-1, 1:-1]).ravel():
        after = trained(C[[node]] + 0.1, C, grid, algorithm=algorithm, **params)
        assert (after != C).any(axis=1).sum() == 7


def test_worked_stochastic_step():
    params = {"algorithm": "stochastic", "learning_rate": 0.5}
    after = trained([[0.7, 0.6, 0.9]], [[0.39, 0.42, 0.45]], (1, 1), **params)
    assert_close(after, [[0.545, 0.51, 0.675]])


@pytest.mark.parametrize("algorithm", ["stochastic", "minibatch"])
def test_worked_gaussian_weights(algorithm):
    C = np.zeros((25, 1))
    C[12] = 0.5
    params = {"algorithm": algorithm, "sigma": 0.5**0.5, "max_width": 2, "learning_rate": 1}
    expected = [
        [0, 0, 0.018, 0, 0],
        [0, 0.135, 0.368, 0.135, 0],
        [0.018, 0.368, 1, 0.368, 0.018],
        [0, 0.135, 0.368, 0.135, 0],
        [0, 0, 0.018, 0, 0],
    ]
    assert_close(trained([[1.0]], C, (5, 5), **params).reshape(5, 5).round(3), expected)


def test_stochastic_equals_minisom():
    X, n_epochs = normal(50, 4), 3
    constant = {"decay_function": lambda rate, step, n_steps: rate}
    peer = MiniSom(5, 7, 4, sigma=1.6, learning_rate=0.1, random_seed=0, **constant)
    start = peer.get_weights().copy()
    # MiniSom's sigma always decays, so every step is taken as the first. Its gaussian has no cut,
    # and the cut at 4 sigma lies outside this map.
    for x in np.tile(X, (n_epochs, 1)):
        peer.update(x, peer.winner(x), 0, 1)
    params = {"algorithm": "stochastic", "sigma": 1.6, "learning_rate": 0.1, "n_epochs": n_epochs}
    assert_close(trained(X, start, (5, 7), **params), peer.get_weights().reshape(-1, 4))


def test_stochastic_step_is_capped_at_one():
    case, X, weights = GRIDS["rect"], normal(6, 2), np.array([0, 1, 50, 0.5, 3, 0])
    C, h = normal(28, 2, seed=1), naive.pulls(case.geometry, "gaussian", 1)
    after = trained(X, C, case.grid, weights, algorithm="stochastic", sigma=1, learning_rate=0.5)
    assert_close(after, naive.stochastic_epoch(X, C, h, 0.5, weights))


@pytest.mark.parametrize("alpha", [3.0, 1e6])
def test_minibatch_never_steps_past_the_mean(alpha):
    case, X, C = GRIDS["hex"], normal(30, 2), normal(20, 2, seed=1)
    h = naive.pulls(case.geometry, "gaussian", 1)
    after = trained(X, C, case.grid, algorithm="minibatch", sigma=1, learning_rate=alpha)
    assert_close(after, naive.minibatch_step(X, C, h, alpha, np.ones(30)))


@pytest.mark.parametrize("weights", [np.ones(41), np.linspace(0.01, 0.05, 41)], ids=["1", "small"])
def test_cmeans_in_batches_keeps_a_running_mean(weights):
    case, X, start = GRIDS["rect"], normal(41, 3), normal(28, 3, seed=1)
    C, h = start, naive.pulls(case.geometry, "gaussian", 1)
    for _ in range(2):
        mass_so_far = 0
        for batch in np.split(np.arange(41), [10, 20, 30, 40]):
            mass = naive.masses(X[batch], C, h, weights[batch])
            mass_so_far += mass
            ratios = mass / np.maximum(mass_so_far, weights.mean())
            C = naive.cmeans_step(X[batch], C, h, ratios, weights[batch])
    assert_close(trained(X, start, case.grid, weights, sigma=1, batch_size=10, n_epochs=2), C)


@pytest.mark.parametrize("params", [{"algorithm": "stochastic"}, {"batch_size": 1}], ids=str)
def test_each_epoch_takes_every_row_once_in_a_new_order(params):
    """One node that halves its way to each of eight axes records when it saw each."""
    X, params = np.eye(8), params | {"learning_rate": 0.5, "shuffle": True, "random_state": 0}
    first, second = (trained(X, np.zeros((1, 8)), (1, 1), n_epochs=n, **params)[0] for n in (1, 2))
    second -= first / 2**8
    for shares in first, second:
        assert_close(np.sort(shares), 0.5 ** np.arange(8, 0, -1))
    assert len({tuple(np.argsort(shares)) for shares in (first, second, np.arange(8))}) == 3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("offset", "scale"), [(1e5, 1), (0, 1e-25), (0, 1e25)])
def test_float32_training_works_at_any_offset_and_scale(offset, scale, algorithm):
    X = normal(400, 3)
    moved = (X * scale + offset).astype(np.float32)
    som = SOM((6, 7), algorithm=algorithm, random_state=0)
    expected = som.fit(X).quantization_error(X)
    assert som.fit(moved).quantization_error(moved) / scale == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_cosine_ignores_lengths_and_zero_rows(algorithm):
    X = normal(80, 4)
    stretched = np.insert(X * 10 ** (9 * normal(80, 1, seed=1)), [0, 30, 80], 0, axis=0)
    som = SOM((4, 5), algorithm=algorithm, metric="cosine", n_epochs=4, random_state=0)
    expected, labels = som.fit(X).codebook_, som.labels_
    assert_close(som.fit(stretched).codebook_, expected)
    assert_close(np.linalg.norm(som.codebook_, axis=1), 1)
    assert_array_equal(som.labels_, np.insert(labels, [0, 30, 80], -1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_cosine_nodes_keep_unit_length_when_rows_cancel(dtype, algorithm):
    X, params = np.array([[1, 0], [-1, 0]], dtype), {"metric": "cosine", "learning_rate": 0.5}
    for start in [[1, 0]], [[-1, 0]], [[0, 0]]:
        after = trained(X, start, (1, 1), algorithm=algorithm, **params)
        assert_close(np.linalg.norm(after), 1, 1e-6)


@pytest.mark.parametrize("name", KINDS_OF_GRID)
def test_the_geometric_neighborhood_is_spread_through_the_neighbor_graph(name, monkeypatch):
    """Once for the totals, and once, without the node itself, for stuck nodes."""
    grid, kernel = GRIDS[name].grid, Mock(wraps=topology.spread_by_neighbors)
    monkeypatch.setattr(topology, "spread_by_neighbors", kernel)
    trained(normal(1, 3), normal(len(grid), 3), grid, neighborhood="geometric")
    _, N_inv, W = grid.neighbor_graph(2)
    assert [call.args[2] for call in kernel.call_args_list] == [1, 0]
    for call in kernel.call_args_list:
        assert_array_equal(call.args[0], N_inv)
        assert_close(call.args[1], W)


def test_a_hub_gets_no_neighbor_table():
    spokes = np.arange(1, 4000)
    star = sparse.coo_array((np.ones(3999), (0 * spokes, spokes)), (4000, 4000))

    def fit():
        trained(normal(9, 2), normal(4000, 2), Grid.from_graph(star), neighborhood="geometric")

    assert peak_memory(fit) < 8e6
