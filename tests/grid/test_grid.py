"""Grids as values, their positions, and their neighbour tables."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM, Grid
from tests.cases import GRIDS, assert_close, grid_cases, normal

PATH = np.eye(6, k=1)


@given(grid_cases())
def test_positions(case):
    assert_close(case.grid.positions, case.geometry.positions)


def test_hex_neighbors_are_one_away():
    grid = Grid(5, 4, "hex")
    around = grid.neighbor_graph(1)[0][9]
    assert_close(np.linalg.norm(grid.positions[around] - grid.positions[9], axis=1), np.ones(6))


def test_worked_neighbor_table():
    N, _, W = Grid(4, 4).neighbor_graph(max_width=1)
    assert_array_equal(N[[0, 5, 15]], [[-1, 1, -1, 4], [1, 6, 4, 9], [11, -1, 14, -1]])
    assert_array_equal(W, [0.25] * 4)


def test_second_ring_goes_by_row_with_the_right_side_first():
    offsets = [(-2, 0), (-1, 1), (-1, -1), (0, 2), (0, -2), (1, 1), (1, -1), (2, 0)]
    N = Grid(5, 7).neighbor_graph()[0]
    assert_array_equal(N[17, 4:], [17 + 7 * down + right for down, right in offsets])


@pytest.mark.parametrize(("lattice", "per_ring"), [("rect", 4), ("hex", 6)])
def test_each_column_is_one_offset(lattice, per_ring):
    grid = Grid(8, 9, lattice)
    N, _, W = grid.neighbor_graph(3, 0.5)
    assert_array_equal(W, [0.5**ring for ring in (1, 2, 3) for _ in range(per_ring * ring)])
    for column in N.T:
        steps = (grid.positions[column] - grid.positions)[column >= 0]
        assert_close(np.ptp(steps, axis=0), 0)


def test_a_node_reached_twice_keeps_its_first_column():
    assert_array_equal(Grid(2, 2, wrap="both").neighbor_graph(1)[0][0], [2, 1, -1, -1])


@settings(max_examples=100)
@given(grid_cases(), st.integers(0, 6))
def test_table_holds_each_node_of_each_ring_once(case, max_width):
    N, _, W = case.grid.neighbor_graph(max_width, 0.5)
    for row, rings in zip(N, case.geometry.rings, strict=True):
        nodes = row[row >= 0]
        assert sorted(nodes) == list(np.flatnonzero((rings > 0) & (rings <= max_width)))
        assert list(W[row >= 0]) == list(0.5 ** rings[nodes])


@settings(max_examples=100)
@given(grid_cases(), st.integers(0, 6))
def test_tables_are_inverses(case, max_width):
    N, N_inv, _ = case.grid.neighbor_graph(max_width)
    expected = np.full_like(N, -1)
    nodes, columns = np.nonzero(N >= 0)
    expected[N[nodes, columns], columns] = nodes
    assert_array_equal(N_inv, expected)
    assert (N_inv >= 0).sum() == len(nodes)


@pytest.mark.parametrize("name", GRIDS)
def test_grid_is_a_value(name):
    grid = GRIDS[name].grid
    for twin in pickle.loads(pickle.dumps(grid)), copy.copy(grid), copy.deepcopy(grid):
        assert twin == grid
        assert hash(twin) == hash(grid)
        assert_array_equal(twin.positions, grid.positions)
    assert [case.grid == grid for case in GRIDS.values()].count(True) == 1


def test_grid_cannot_be_changed():
    layout = np.array([[2, -1], [0, 1]])
    grid = Grid.from_layout(layout)
    table = grid.neighbor_graph()[0].copy()
    layout[:] = 0
    for part in grid.neighbor_graph():
        if part.flags.writeable:
            part[:] = 0
    assert_array_equal(grid.layout, [[2, -1], [0, 1]])
    assert_array_equal(grid.neighbor_graph()[0], table)
    with pytest.raises(AttributeError):
        grid.rows = 3
    for array in grid.positions, grid.layout:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_equal_grids_built_differently():
    assert Grid.from_layout(np.arange(6).reshape(2, 3), "hex") == Grid(2, 3, "hex")
    assert Grid.from_graph(PATH) == Grid.from_graph(sparse.csr_array(PATH.T + np.eye(6)))


def test_repr_names_what_is_not_default():
    assert repr(Grid(2, 3)) == "Grid(2, 3)"
    assert repr(Grid(2, 3, "hex", "both")) == "Grid(2, 3, lattice='hex', wrap='both')"


def test_graph_without_positions_is_laid_out_by_hops():
    positions = Grid.from_graph(PATH).positions
    assert (np.diff(np.linalg.norm(positions - positions[0], axis=1)) > 0).all()


@pytest.mark.parametrize("adjacency", [[[0]], np.zeros((4, 4)), 1 - np.eye(5), PATH], ids=len)
def test_any_graph_without_positions_trains(adjacency):
    X = normal(30, 3)
    som = SOM(Grid.from_graph(adjacency)).fit(X)
    assert np.isfinite(som.inverse_transform(som.transform(X))).all()


def test_reshape():
    assert_array_equal(Grid(2, 3).reshape(np.arange(12).reshape(6, 2))[1, 0], [6, 7])
    holed = Grid.from_layout([[2, -1], [0, 1]])
    assert_array_equal(holed.reshape([10, 11, 12]), [[12, np.nan], [10, 11]])
    assert holed.reshape(["a", "b", "c"], fill="").tolist() == [["c", ""], ["a", "b"]]


REFUSED = {
    "rows must be": lambda: Grid(0, 3),
    "cols must be": lambda: Grid(3, 2.5),
    "lattice must be": lambda: Grid(3, 3, "square"),
    "wrap must be": lambda: Grid(3, 3, wrap=True),
    "even number of rows": lambda: Grid(3, 4, "hex", "rows"),
    "past the limit": lambda: Grid(10**6, 10**6),
    "2-D array": lambda: Grid.from_layout([0, 1]),
    "of integers": lambda: Grid.from_layout([[0.0, 1.0]]),
    "exactly once": lambda: Grid.from_layout([[0, 0]]),
    "each node from 0": lambda: Grid.from_layout([[0, 2]]),
    "-1 for holes": lambda: Grid.from_layout([[-1, -1]]),
    "square": lambda: Grid.from_graph(np.ones((2, 3))),
    "NaN": lambda: Grid.from_graph([[0, np.nan], [1, 0]]),
    "positions must be": lambda: Grid.from_graph(PATH, np.zeros((5, 2))),
    "max_width": lambda: Grid(3, 3).neighbor_graph(-1),
    "ring_decay": lambda: Grid(3, 3).neighbor_graph(2, 1.5),
    "one entry for each": lambda: Grid(3, 3).reshape(np.ones(8)),
    "no rows and columns": lambda: Grid.from_graph(PATH).reshape(np.ones(6)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()
