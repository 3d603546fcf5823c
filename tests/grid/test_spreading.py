"""Each way of spreading over a lattice gives the naive sums."""

from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsom import Grid
from fastsom.grid import Neighborhood, fourier, lattice
from fastsom.parallel import Workers
from tests import naive
from tests.cases import normal

SHAPES = [
    (*sides, *form)
    for sides in [(6, 9), (8, 4), (2, 1)]
    for form in product(["rect", "hex"], [None, "rows", "cols", "both"])
]
WAYS = {
    "products": ("gaussian", 1024),
    "chains": ("gaussian", 0),
    "fft-bubble": ("bubble", 0),
    "fft-triangle": ("triangle", 0),
}


def totals(n_nodes):
    values = np.column_stack([normal(n_nodes, 3), 1 + np.arange(n_nodes)])
    values[n_nodes // 3 + 1 :] = values[:, 1] = 0
    return values


def assert_naive_sums(shape, kind, sigma, with_self, values):
    pulls = naive.pulls(naive.full_lattice(*shape), kind, sigma)
    expected = (pulls if with_self else pulls - np.eye(len(pulls))).T @ values
    spread = Grid(*shape)._topology.spreader(Neighborhood(kind), sigma, with_self)
    found = spread(values, Workers(1))
    assert_allclose(found, expected, 1e-10, 1e-13)
    assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_naive_sums(shape, way, monkeypatch):
    kind, most_side = WAYS[way]
    monkeypatch.setattr(lattice, "_MOST_SIDE_FOR_PRODUCTS", most_side)
    monkeypatch.setattr(fourier, "_TAPS_PER_CELL", 0)
    monkeypatch.setattr(lattice, "apply_chains", chains := Mock(wraps=lattice.apply_chains))
    for sigma, with_self in product([0.6, 2.3, 20], [True, False]):
        assert_naive_sums(shape, kind, sigma, with_self, totals(shape[0] * shape[1]))
    assert chains.called == (way == "chains")


@pytest.mark.parametrize("column", [0, 3], ids=["value", "mass"])
def test_a_huge_cell_does_not_drown_the_others(column, monkeypatch):
    monkeypatch.setattr(fourier, "_TAPS_PER_CELL", 0)
    values = totals(54)
    values[0, column] = 1e30
    assert_naive_sums((6, 9, "rect", None), "triangle", 2.3, True, values)
