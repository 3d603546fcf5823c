"""What the page holds, without a browser."""

import dask.array as da
import numpy as np
from numpy.testing import assert_array_equal

from fastsom import SOM, Grid, plot
from fastsom.plot.scene import embedding_scene, map_scene
from tests.plot.cases import flat_map


def test_nodes_list_their_nearest_items_and_highest_features():
    som = SOM.from_codebook([[0, 9, 1], [5, 0, 1], [9, 1, 1]], (1, 3))
    X = [[2, 9, 1], [0, 9, 1], [9, 1, 1], [1, 9, 1]]
    cells = map_scene(som, X, names=list("abcd"), feature_names=list("xyz")).cells
    assert cells.facts["rows"] == ["3", "0", "1"]
    assert cells.facts["top items"] == ["b, d, a", "", "c"]
    assert cells.facts["top features"] == ["y", "x", "x"]
    assert [layer.name for layer in cells.layers] == ["U-matrix", "hits", "x", "y", "z"]


def test_past_max_points_each_node_keeps_its_nearest_rows():
    som, X = flat_map(Grid(2, 2)), np.random.default_rng(0).random((1000, 2))
    items = map_scene(som, X, np.arange(1000) / 7, max_points=4).items
    nearest = np.sort(((X[:, None] - som.codebook_) ** 2).sum(axis=2).argmin(axis=0))
    assert items.names == [f"row {row}" for row in nearest]
    assert_array_equal(items.shading, nearest / 7)


def test_a_million_rows_are_all_counted_in_a_small_page():
    som, X = flat_map(Grid(10, 10)), 9 * np.random.default_rng(0).random((1_000_000, 2))
    page = plot.interactive(som, X)
    counts = page.layout.select_one({"name": "cells"}).data_source.data["fact1"]
    assert counts == [f"{count:,}" for count in som.hits(X)]
    assert len(page.to_html()) < 4e6


def test_many_points_of_an_embedding_are_binned():
    points = np.random.default_rng(0).normal(size=(3000, 2)) * [5, 1]
    assert embedding_scene(points).cells is None
    cells = embedding_scene(points, max_points=100).cells
    is_inside = (np.abs(points[:, None] - cells.centres) < cells.width / 2).all(axis=2)
    assert_array_equal(cells.layers[0].values, is_inside.sum(axis=0))
    assert is_inside.sum() == 3000


def test_seams_are_the_edges_that_wrap():
    for wrap, expected in {
        None: [],
        "cols": [[-0.5, -0.5, -0.5, 1.5], [2.5, -0.5, 2.5, 1.5]],
    }.items():
        som = flat_map(Grid(2, 3, wrap=wrap))
        assert map_scene(som, som.codebook_).seams.reshape(-1, 4).tolist() == expected
        assert bool(
            list(plot.interactive(som, som.codebook_).layout.select({"name": "seams"}))
        ) == bool(wrap)


def test_rows_on_dask_give_the_same_scene_and_mesh():
    som, X = flat_map(Grid(2, 2)), np.random.default_rng(0).random((30, 2))
    lazy = da.from_array(X, (11, 2))
    assert (
        map_scene(som, lazy, names=range(30)).cells.facts
        == map_scene(som, X, names=range(30)).cells.facts
    )
    assert_array_equal(plot.mesh(som, lazy).lines[0].get_xydata(), X)
