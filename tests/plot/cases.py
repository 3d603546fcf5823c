"""Maps, texts and ways to read a picture that the plot tests share."""

import os

import numpy as np
import pytest

from fastsom import SOM, Grid

HOLED = np.array([[7, -1, 0, 3], [1, 8, -1, 2], [-1, 4, 6, 5]])
GRIDS = {
    "wide": Grid(3, 7),
    "tall hex": Grid(7, 3, "hex"),
    "torus": Grid(4, 5, wrap="both"),
    "hex torus": Grid(4, 5, "hex", "both"),
    "hex cylinder": Grid(3, 4, "hex", "cols"),
    "ring": Grid(1, 9, wrap="cols"),
    "one node": Grid(1, 1),
    "holed": Grid.from_layout(HOLED),
    "holed hex": Grid.from_layout(HOLED, "hex"),
    "graph": Grid.from_graph(np.roll(np.eye(8), 1, axis=1)),
}
MARKUP = ["</script><b>x", "$x_1$", r"$\oops{$", "$$x^2$$", "_under", "&lt;i&gt;", "@x $y", "<!--"]
SCRIPTS = ["Ελλάδα", "Москва", "東京", "القاهرة", "दिल्ली", "서울", "กรุงเทพ"]

each_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


def random_map(grid, n_features=3):
    return SOM.from_codebook(np.random.default_rng(0).random((len(grid), n_features)), grid)


def flat_map(grid):
    """A map whose nodes are their own positions."""
    return SOM.from_codebook(grid.positions, grid)


def colors_at(ax, points):
    """The rendered RGB at points in data units."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = ax.transData.transform(points).astype(int).T
    return pixels[y, x]


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def need(is_there, what):
    if not is_there:
        stop = pytest.fail if os.environ.get("FASTSOM_REQUIRE_SYSTEM_PACKAGES") else pytest.skip
        stop(f"{what} is not installed")
