"""Per-node pictures, judged by their pixels where possible."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastsom import SOM, Grid, SOMClustering, plot
from fastsom.plot import geometry, palette
from tests.plot.cases import GRIDS, colors_at, each_grid, flat_map, legend_texts, random_map


@each_grid
def test_each_place_has_the_colour_of_its_nearest_node(grid):
    som = random_map(grid)
    ax = plot.colors(som)
    assert_allclose(colors_at(ax, grid.positions - [0.05, 0]), som.codebook_, atol=0.01)
    assert ax.yaxis_inverted() == (grid.lattice is not None)
    if grid.lattice is None:
        return
    low, high = geometry.bounds(grid)
    points = np.random.default_rng(0).uniform(low + 0.04, high - 0.04, (500, 2))
    moves = points[:, None] - grid.positions
    for axis, period in enumerate(grid._topology.periods):
        moves[..., axis] -= period * np.rint(moves[..., axis] / (period or np.inf))
    sides = np.radians([0, 60, 120] if grid.lattice == "hex" else [0, 90])
    reach = np.abs(moves @ [np.cos(sides), np.sin(sides)]).max(axis=2)
    inside, outside = reach.min(axis=1) < 0.46, reach.min(axis=1) > 0.54
    seen = colors_at(ax, points)
    assert_allclose(seen[inside], som.codebook_[reach.argmin(axis=1)[inside]], atol=0.01)
    assert (seen[outside] == 1).all()


def test_values_follow_the_colour_bar_and_nan_is_blank():
    som = random_map(Grid(1, 3))
    ax = plot.values(som, [2, np.nan, 4], label="height", cmap="gray")
    expected = [(0, 0, 0), to_rgb(palette.BLANK), (1, 1, 1)]
    assert_allclose(colors_at(ax, som.grid_.positions), expected, atol=0.01)
    (bar,) = ax.child_axes
    assert (bar.get_ylabel(), bar.get_ylim()) == ("height", (2, 4))


@each_grid
def test_u_matrix_and_hits_mark_the_empty_nodes(grid):
    som = random_map(grid)
    X = np.repeat(som.codebook_[::2], 3, axis=0)
    is_empty = np.arange(len(grid)) % 2 == 1
    ax = plot.u_matrix(som, X, cmap="Greens", clim=(0, 99))
    is_dark = colors_at(ax, grid.positions - [0.03, 0]).max(axis=1) < 0.3
    assert_array_equal(is_dark, is_empty)
    assert_allclose(ax.collections[grid.lattice is None].get_array()[: len(grid)], som.u_matrix())
    counts = plot.hits(som, X).collections[-1].get_array()[: len(grid)]
    assert_array_equal(counts.filled(0), 3 * ~is_empty)


def test_components_go_by_name_or_index():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=["a", "b", "c"])
    som = SOM((3, 4)).fit(X)
    assert [ax.get_title() for ax in plot.components(som)] == ["a", "b", "c"]
    first, second = plot.components(som, ["c", 0])
    assert_array_equal(first.collections[0].get_array(), som.codebook_[:, 2])
    assert second.get_title() == "a"
    wide = SOM.from_codebook(np.outer([0, 1], np.arange(30)), (1, 2))
    assert plot.components(wide)[0].get_title() == "feature 14"


def test_classes_show_the_majority_or_the_shares():
    som = flat_map(Grid(1, 3))
    X, labels = som.codebook_[[0, 0, 0, 0, 2]], ["b", "b", "a", "b", "a"]
    ax = plot.classes(som, X, labels)
    a, b = (patch.get_facecolor()[:3] for patch in ax.get_legend().legend_handles)
    assert legend_texts(ax) == ["a", "b"]
    assert_allclose(colors_at(ax, som.codebook_), [b, to_rgb(palette.BLANK), a], atol=0.01)
    circle = 0.3 * geometry.on_circle((np.arange(20) + 0.5) / 20)
    seen = colors_at(plot.classes(som, X, labels, shares=True), circle)
    assert_allclose(seen, [a] * 5 + [b] * 15, atol=0.01)


@pytest.mark.parametrize("shares", [False, True])
def test_forty_classes_all_look_different(shares):
    som = flat_map(Grid(5, 8))
    ax = plot.classes(som, som.codebook_, np.arange(40), shares=shares)
    ax.figure.canvas.draw()
    keys = ax.get_legend().legend_handles
    assert len({(key.get_facecolor(), key.get_hatch()) for key in keys}) == 40


@each_grid
def test_borders_lie_between_linked_nodes_of_different_groups(grid):
    groups = np.random.default_rng(1).integers(2, size=len(grid))
    ax = plot.borders(random_map(grid), groups, ax=plt.gca(), color="red", linewidth=4)
    pairs = geometry.links(grid)
    moves = np.diff(grid.positions[pairs], axis=1)[:, 0]
    for axis, period in enumerate(grid._topology.periods):
        moves[:, axis] -= period * np.rint(moves[:, axis] / (period or np.inf))
    near_middles = grid._topology.fold(grid.positions[pairs[:, 0]] + 0.49 * moves)
    ax.spines[:].set_visible(False)
    is_red = colors_at(ax, near_middles)[:, 1] < 0.7
    assert_array_equal(is_red, groups[pairs[:, 0]] != groups[pairs[:, 1]])


def test_two_cells_of_a_ring_meet_on_both_sides():
    segments = geometry.border_segments(Grid(1, 2, wrap="cols"), np.array([0, 1]))
    assert set(segments[:, :, 0].ravel()) == {-0.5, 0.5, 1.5}


@each_grid
@pytest.mark.parametrize("channels", [(), (3,)])
def test_images_are_upright_and_on_their_nodes(grid, channels):
    tiles = np.random.default_rng(0).random((len(grid), 2, 2, *channels))
    ax = plot.images(random_map(grid), (2, 2, *channels), tiles, cmap="gray", vmin=0, vmax=1)
    step = 0.15 * geometry.cell_width(grid)
    lower_left = grid.positions + step * np.array([-1, 1 if grid.lattice else -1])
    expected = tiles[:, 1, 0].reshape(len(grid), -1) * np.ones(3)
    assert_allclose(colors_at(ax, lower_left), expected, atol=0.02)


def test_colours_may_be_bytes():
    som = SOM.from_codebook([[255.0, 0, 51]], (1, 1))
    assert_allclose(colors_at(plot.colors(som), [[0, 0]]), [[1, 0, 0.2]], atol=0.01)


def test_a_large_map_takes_no_artist_for_each_node():
    som = random_map(Grid(100, 100, "hex"))
    X = som.codebook_[::2]
    for ax in (plot.u_matrix(som, X), plot.classes(som, X, X[:, 0] > 0.5, shares=True)):
        assert len(ax.figure.findobj()) < 400


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda som: plot.values(som, [1, 2]), "each of the 21 nodes"),
        (lambda som: plot.borders(som, [1, 2]), "each of the 21 nodes"),
        (lambda som: plot.classes(som, som.codebook_, [1]), "each of the 21 rows"),
        (lambda som: plot.classes(som, np.zeros((41, 3)), range(41)), "41 classes"),
        (lambda som: plot.names(som, som.codebook_, ["a"]), "each of the 21 rows"),
        (lambda som: plot.components(som, "height"), "no feature 'height'"),
        (lambda som: plot.components(som, 3), "from 0 to 2"),
        (lambda som: plot.components(som, []), "nothing to draw"),
        (lambda som: plot.components(som, axes=plt.gca()), "must hold 3 axes"),
        (lambda som: plot.components(som, feature_names=["a"]), "each of the 3 features"),
        (lambda som: plot.images(som, (2, 2)), "needs 4 values"),
        (lambda som: plot.images(som, (3,)), "height, width"),
        (lambda som: plot.mesh(som, features=[0]), "must be a pair"),
        (lambda som: plot.mesh(som, np.zeros((4, 2))), "X has 2 features"),
        (lambda som: plot.snapshots(som, som.codebook_, epochs=[-1]), "0 or more"),
        (lambda som: plot.scatter(som.codebook_), "2 columns"),
        (lambda som: plot.interactive(som, som.codebook_, max_points=-1), "0 or more"),
        (lambda som: plot.interactive_scatter([[np.nan, 0]]), "nothing to show"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(random_map(GRIDS["wide"]))


def test_an_unfitted_map_is_refused():
    with pytest.raises(NotFittedError):
        plot.u_matrix(SOM())


@pytest.mark.slow
def test_the_libraries_load_late_and_a_missing_one_gets_a_remedy():
    script = """
import sys, fastsom
assert not {"matplotlib", "bokeh"} & set(sys.modules)
for library in ("matplotlib", "bokeh"):
    sys.modules[library] = None
    try:
        from fastsom import plot
        plot.interactive_scatter([[0, 0]])
    except ModuleNotFoundError as error:
        print(error)
    del sys.modules[library]
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    remedy = (
        "fastsom.plot needs {0}. Run `pip install {0}`, or install fastsom with its `plot` extra."
    )
    assert lines == [remedy.format(name) for name in ("matplotlib", "bokeh")]


def test_other_values_are_stretched_to_colours():
    som = SOM.from_codebook([[-2.0, 3, 5], [2, 0, 5], [0, 1.5, 5]], (1, 3))
    expected = [[0, 1, 0], [1, 0, 0], [0.5, 0.5, 0]]
    assert_allclose(colors_at(plot.colors(som), som.grid_.positions), expected, atol=0.01)


def test_borders_default_to_those_of_a_clustering():
    som = SOMClustering(n_clusters=2, grid=(1, 4)).fit([[0.0], [1], [9], [10]])
    (border,) = plot.borders(som).collections[-1].get_segments()
    assert_allclose(border[:, 0], np.flatnonzero(np.diff(som.node_labels_))[0] + 0.5)
    with pytest.raises(ValueError, match="Pass node_labels"):
        plot.borders(random_map(Grid(2, 2)))
