import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from fastsom import SOM, Grid, GrowingSOM
from fastsom.variants.growth import grow

X = load_digits().data[:600]


@pytest.mark.parametrize("start", [Grid(2, 2), Grid(1, 1), Grid(2, 2, "hex"), Grid(1, 4)], ids=str)
def test_grows_to_one_ordered_piece_as_good_as_a_fixed_map(start):
    som = GrowingSOM(start, max_nodes=49).fit(X)
    assert (len(som.grid_), som.grid_.lattice) == (49, start.lattice)
    assert connected_components(cdist(som.grid_.positions, som.grid_.positions) < 1.01)[0] == 1
    assert som.quantization_error(X) < SOM((7, 7), sigma=(3.5, 0.6)).fit(X).quantization_error(X)
    assert som.topographic_error(X) < 0.3
    assert_array_equal(som.labels_, som.predict(X))
    assert som.history_["n_nodes"][[0, -1]].tolist() == [len(start), 49]
    assert {len(series) for series in som.history_.values()} == {som.n_epochs_}


def test_stops_at_the_first_round_within_the_threshold():
    som = GrowingSOM(max_nodes=500, error_threshold=24).fit(X)
    smaller = GrowingSOM(max_nodes=int(np.unique(som.history_["n_nodes"])[-2])).fit(X)
    assert som.quantization_error(X) <= 24 < smaller.quantization_error(X)


def test_does_not_grow_without_error_or_epochs():
    assert len(GrowingSOM(max_nodes=50).fit(np.ones((8, 2))).grid_) == 4
    assert len(GrowingSOM(max_nodes=50, n_epochs=0).fit(X).grid_) == 4


@pytest.mark.parametrize("lattice", ["rect", "hex"])
@pytest.mark.parametrize("worst", [0, 4, 22, 7])
def test_a_node_is_born_nearest_to_the_error_and_the_rest_stay(lattice, worst):
    grid = Grid(5, 5, lattice)
    grown, codebook = grow(grid, grid.positions, np.eye(25)[worst], 1)
    assert_array_equal(codebook[:25], grid.positions)
    assert_allclose(cdist(grown.positions[:25], grown.positions[:25]), cdist(*[grid.positions] * 2))
    gap = np.linalg.norm(grown.positions[25] - grown.positions[worst])
    assert gap == pytest.approx(1) if worst != 7 else 1.7 < gap < 2.01


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"grid": Grid(2, 2, wrap="cols")}, "no border"),
        ({"grid": Grid.from_graph(np.ones((3, 3)))}, "no border"),
        ({"max_nodes": 3}, "less than the 4 nodes"),
        ({"max_nodes": 2**25}, "max_nodes"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        GrowingSOM(**params).fit(X)
