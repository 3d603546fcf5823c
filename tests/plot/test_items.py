"""Rows, names and paths, and users' text."""

import io
import itertools
import pickle
import warnings
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.font_manager import fontManager
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from numpy.testing import assert_allclose, assert_array_equal

from fastsom import SOM, Grid, plot
from fastsom.plot.lettering import Names
from tests.plot.cases import MARKUP, SCRIPTS, each_grid, flat_map, legend_texts, need, random_map

pytestmark = pytest.mark.slow


def written(ax):
    ax.figure.canvas.draw()
    return ax.artists[-1].shown


@each_grid
def test_rows_are_at_their_positions_and_in_view(grid):
    som, X = random_map(grid), np.random.default_rng(1).random((200, 3))
    is_high = X[:, 0] > 0.5
    ax = plot.rows(som, X, np.where(is_high, "high", "low"))
    assert legend_texts(ax) == ["high", "low"]
    assert_allclose(ax.collections[-2].get_offsets(), som.transform(X)[is_high])
    assert np.ptp(ax.transLimits.transform(som.transform(X)).clip(-1, 2)) <= 1


def test_numbers_get_a_colour_bar_and_mixed_labels_a_legend():
    points = np.arange(6.0).reshape(3, 2)
    assert plot.scatter(points, [0.5, 1, 2]).child_axes[0].get_ylim() == (0.5, 2)
    assert legend_texts(plot.scatter(points, ["a", None, 1])) == ["1", "a", "no label"]


def written_boxes(ax):
    """The pixels that each name covers, whichever pen wrote it."""
    parts = ax.artists[-1].parts
    if isinstance(parts[0], Text):
        return [text.get_window_extent() for text in parts]
    letters = parts[-1]
    centres = ax.transData.transform(letters.get_offsets())
    corners = [
        letters.get_transform().transform(path.vertices[path.codes != path.CLOSEPOLY])
        for path in letters.get_paths()
    ]
    return [
        Bbox(np.quantile(xy, [0, 1], axis=0) + at) for xy, at in zip(corners, centres, strict=True)
    ]


@pytest.mark.parametrize("style", [{}, {"path_effects": []}])
def test_names_never_overlap_and_zooming_shows_more(style):
    points = np.random.default_rng(0).random((1000, 2))
    names = [f"{'w' * (row % 7)}{row}" for row in range(1000)]
    ax = plot.scatter(points, ax=plt.subplots(figsize=(3, 3))[1])
    ax.add_artist(Names(points, names, **style))
    shown = []
    for change in (lambda: None, lambda: ax.figure.set_dpi(170), lambda: ax.axis((0, 0.2, 0, 0.2))):
        change()
        texts = written(ax)
        boxes = written_boxes(ax)
        assert len(boxes) > 20
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)
        for text, box in zip(texts, boxes, strict=True):
            dot = ax.transData.transform(points[names.index(text)])
            assert box.padded(ax.figure.dpi / 12).contains(*dot)
        shown.append(texts)
    assert shown[0][:2] == names[:2]
    assert len(set(shown[2]) - set(shown[1])) > 10


@pytest.mark.parametrize("name", ["lid 10, (big)", "$x_1$", "Ελλάδα", "مصر"])
def test_joined_outlines_look_like_matplotlibs_text(name):
    inks, style = [], {"size": 30, "color": "red", "weight": "bold"}
    for more in ({}, {"path_effects": [Normal()]}):
        ax = plt.figure(figsize=(4, 1.5)).add_axes((0, 0, 1, 1))
        ax.add_artist(Names(np.array([[0.5, 0.2]]), [name], **style | more))
        ax.figure.canvas.draw()
        red, green = np.asarray(ax.figure.canvas.buffer_rgba()).T[:2].astype(int)
        inks.append(np.argwhere(red - green > 128))
    ours, theirs = (np.quantile(ink - ink.mean(axis=0), [0, 0.2, 0.7, 1], axis=0) for ink in inks)
    assert_allclose(ours, theirs, atol=2)
    assert len(inks[0]) == pytest.approx(len(inks[1]), rel=0.05)


def test_a_figure_with_names_can_be_pickled():
    written(ax := plot.scatter(np.eye(2), names=["a", "b"]))
    assert written(pickle.loads(pickle.dumps(ax))) == ["a", "b"]


def test_markup_stays_text():
    som = random_map(Grid(2, 4), len(MARKUP))
    X = som.codebook_
    pictures = [
        plot.names(som, X, MARKUP, path_effects=[]),  # a halo turns text into outlines
        plot.rows(som, X, MARKUP),
        plot.classes(som, X, MARKUP),
        plot.components(som, feature_names=MARKUP)[0],
    ]
    expected = [MARKUP] * 4 + [MARKUP[2:3], MARKUP[1:3]]
    pictures += [plot.values(som, range(8), label=MARKUP[2])]
    pictures += [plot.mesh(som, features=[1, 2], feature_names=MARKUP)]
    for ax, texts in zip(pictures, expected, strict=True):
        with mpl.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.BytesIO(), format="svg")
        found = {element.text for element in ElementTree.fromstring(svg.getvalue()).iter()}
        assert found >= set(texts)


def test_any_script_finds_its_font():
    families = {font.name for font in fontManager.ttflist}
    need({"Noto Sans Thai", "WenQuanYi Micro Hei"} <= families, "fonts-noto-core or wqy-microhei")
    som = flat_map(Grid(1, len(SCRIPTS)))
    ax = plot.rows(som, som.codebook_, SCRIPTS)
    with warnings.catch_warnings(action="error"):  # a missing glyph is a warning
        assert len(written(plot.names(som, som.codebook_, SCRIPTS, ax=ax))) == len(SCRIPTS)


def test_a_path_crosses_the_seam():
    angles = np.arange(8) * np.pi / 4
    nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    som = SOM.from_codebook(nodes, Grid(1, 8, wrap="cols"))
    line = plot.path(som, nodes[[6, 7, 0]]).collections[-1]
    assert_allclose(np.array(line.get_segments())[..., 0], [[6, 7], [7, 8], [-1, 0]], atol=1e-9)
    assert_array_equal(line.get_array(), [0, 1, 1])


def test_rows_without_a_winner_are_left_out():
    som = SOM.from_codebook(np.eye(3), (1, 3), metric="cosine")
    X, names = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0.0]]), list("abcd")
    assert written(plot.names(som, X, names)) == ["b", "c"]
    ax = plot.path(som, X)
    assert sum(len(segment) == 2 for segment in ax.collections[-1].get_segments()) == 1
    assert_allclose([line.get_xydata()[0] for line in ax.lines], som.transform(X[1:3]))
    last_node = plot.classes(som, X, names).collections[0].get_facecolor()[2]
    assert mpl.colors.to_hex(last_node) == plot.palette.BLANK
    items = plot.interactive(som, X, names=names).layout.select_one({"name": "items"})
    assert items.data_source.data["name"] == ["b", "c"]


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_vector_formats_get_the_names(kind):
    som = flat_map(Grid(2, 2))
    ax = plot.names(som, som.codebook_, list("abcd"))
    ax.figure.savefig(io.BytesIO(), format=kind, bbox_inches="tight")
    assert ax.artists[0].shown == list("abcd")


def test_style_may_use_any_of_matplotlibs_aliases():
    som = flat_map(Grid(2, 2))
    ax = plot.rows(som, som.codebook_, color="red", lw=2)
    assert_array_equal(ax.collections[-1].get_facecolor(), [[1, 0, 0, 1]])
    assert_array_equal(ax.collections[-1].get_linewidth(), [2])
    written(ax := plot.names(som, som.codebook_, list("abcd"), size=11, family="serif", bbox={}))
    text = ax.artists[-1].parts[0]
    assert (text.get_fontsize(), text.get_fontfamily()) == (11, ["serif"])
