"""The saved page in real Chromium. Every test also fails on a console error or a request."""

import io
import itertools
import shutil

import numpy as np
import pytest
from bokeh.models import Plot
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from numpy.testing import assert_allclose
from playwright.sync_api import expect, sync_playwright

from fastsom import Grid, plot
from fastsom.plot import palette
from fastsom.plot.explore import make_page
from fastsom.plot.scene import embedding_scene
from tests.plot.cases import GRIDS, MARKUP, SCRIPTS, flat_map, need, random_map

pytestmark = pytest.mark.slow

NAMES = MARKUP + SCRIPTS
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PLOTS = "[...Bokeh.index.all_views()].filter(view => view.model.type == 'Figure')"


class Tab:
    def __init__(self, page):
        self.page = page
        page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
        self.settle()

    def settle(self):
        for _ in range(4):
            self.page.evaluate("new Promise(requestAnimationFrame)")

    def pixel(self, point):
        script = f"""([x, y]) => {{
            const {{el, frame}} = {PLOTS}[0], box = el.getBoundingClientRect()
            return [box.x + frame.x_scale.compute(x), box.y + frame.y_scale.compute(y)]
        }}"""
        return self.page.evaluate(script, list(map(float, point)))

    def colors_at(self, points):
        x, y = np.array([self.pixel(point) for point in points]).astype(int).T
        return imread(io.BytesIO(self.page.screenshot()))[y, x, :3]

    def hover(self, point):
        self.page.mouse.move(*self.pixel(point))
        self.settle()
        return self.page.locator(".bk-tooltip-row-value:visible")

    def search(self, query):
        self.page.locator("input").fill(query)
        self.settle()

    def column(self, source, column):
        script = """([name, column]) => [...Bokeh.documents[0].all_models]
            .filter(model => model.name == name).flatMap(model => [...model.data[column]])"""
        return self.page.evaluate(script, [source, column])


@pytest.fixture(scope="module")
def browser():
    need(path := shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    page, problems = browser.new_page(viewport={"width": 1300, "height": 900}, offline=True), []
    path = tmp_path / "page.html"
    own = (path.as_uri(), "data:", "blob:")
    page.on("pageerror", problems.append)
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))

    def visit(picture, in_notebook=False):
        path.write_text(picture._repr_html_(), "utf-8") if in_notebook else picture.save(path)
        page.goto(path.as_uri())
        return Tab(page.frames[-1] if in_notebook else page)

    yield visit
    page.close()
    assert problems == []


def test_any_text_stays_text_in_tooltips_search_and_controls(visit):
    som = random_map(Grid(3, 5), len(NAMES))
    X, title = som.codebook_, " ".join(MARKUP)
    tab = visit(plot.interactive(som, X, NAMES, names=NAMES, feature_names=NAMES, title=title))
    assert tab.page.title() == title
    expect(tab.page.get_by_text(title, exact=True)).to_be_visible()
    expect(tab.page.locator("option")).to_have_text(["U-matrix", "hits", *NAMES])
    assert tab.column("written", "text") == NAMES
    for name, position in zip(NAMES, som.transform(X), strict=True):
        tip = tab.hover(position)
        expect(tip).to_have_count(3)
        shown, place, label = map(str.strip, tip.all_text_contents())
        assert shown == label == name
        assert_allclose([float(part) for part in place.split(",")], position, atol=1e-3)
        tab.search(name.upper())
        assert tab.column("written", "text") == [name]
    assert tab.page.locator("b, i").count() == 0
    assert not tab.page.evaluate("'MathJax' in window")


@pytest.mark.parametrize("name", ["wide", "holed hex", "hex torus", "graph"])
def test_nodes_answer_to_hover_and_the_switch(visit, name):
    grid = GRIDS[name]
    som = random_map(grid)
    tab = visit(plot.interactive(som, som.codebook_[[4, 4]], names=["a", "b"], max_points=0))
    tip = tab.hover(grid.positions[4])
    expect(tip).to_have_count(5)
    assert [text.strip() for text in tip.all_text_contents()[:3]] == ["4", "2", "a, b"]
    tab.page.mouse.move(0, 0)

    layers = {"feature 1": (som.codebook_[:, 1], palette.VALUES)}
    for layer, (values, colors) in (
        layers | {"U-matrix": (som.u_matrix(), palette.RELIEF)}
    ).items():
        tab.page.locator("select").select_option(label=layer)
        tab.settle()
        expected = colors((values - values.min()) / np.ptp(values))[:, :3]
        assert_allclose(tab.colors_at(grid.positions - [0.05, 0]), expected, atol=0.06)
    tab.page.locator("select").select_option(label="hits")
    tab.settle()
    expected = [to_rgb(palette.BLANK), palette.COUNTS(0)[:3]]
    assert_allclose(tab.colors_at(grid.positions[3:5] - [0.05, 0]), expected, atol=0.02)


def test_ten_thousand_names_stay_apart_and_zoom_and_search_reach_more(visit):
    som, X = flat_map(Grid(30, 40)), np.random.default_rng(0).random((10_000, 2)) * [39, 29]
    tab = visit(plot.interactive(som, X, names=[f"word{row}" for row in range(10_000)]))
    before = tab.column("written", "text")
    assert before[0] == "word0"
    assert 100 < len(before) < 1000
    spots = list(zip(tab.column("written", "x"), tab.column("written", "y"), strict=True))
    pixels_per_unit = tab.pixel((1, 0))[0] - tab.pixel((0, 0))[0]
    gaps = np.abs([np.subtract(a, b) for a, b in itertools.combinations(spots, 2)])
    assert (gaps * pixels_per_unit > [30, 14]).any(axis=1).all()

    tab.hover((5, 5))
    for _ in range(2):
        tab.page.mouse.wheel(0, -300)
        tab.settle()
    assert len(set(tab.column("written", "text")) - set(before)) > 50
    zoomed = tab.column("written", "text")
    tab.page.mouse.down()
    tab.page.mouse.move(*tab.pixel((1, 1)), steps=2)
    tab.page.mouse.up()
    script = "n => Bokeh.documents[0].get_model_by_name('written').data.text.join() != n"
    tab.page.wait_for_function(script, arg=",".join(zoomed))
    far = 1000 + int(X[1000:].sum(axis=1).argmax())
    tab.search(f"word{far}")
    assert tab.column("written", "text") == [f"word{far}"]
    assert_allclose(tab.column("found", "x"), som.transform(X)[[far], 0])
    tab.search("word999")
    expect(tab.page.get_by_text("11 found; 10,000 rows")).to_be_visible()


def test_a_large_map_keeps_its_colours_while_it_is_dragged(visit):
    layout = np.append(-1, np.arange(33 * 34 - 1)).reshape(33, 34)
    som = random_map(grid := Grid.from_layout(layout, "hex"))
    page = plot.interactive(som, som.codebook_, max_points=0)
    page.layout.select_one({"type": Plot}).lod_timeout = 60_000
    tab, points = visit(page), np.vstack([(0, 0), grid.positions[400:1000:75]])
    tab.page.locator("select").select_option(label="feature 1")
    tab.settle()
    at_rest, (x, y) = tab.colors_at(points), tab.pixel((30, 3))
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x + 20, y + 20, steps=3)
    tab.page.wait_for_function("Bokeh.documents[0].get_model_by_name('stand-in').visible")
    tab.settle()
    assert_allclose(tab.colors_at(points), at_rest, atol=0.01)


def test_one_search_serves_embeddings_side_by_side_in_a_notebook(visit):
    points = np.random.default_rng(0).random((len(NAMES), 2))
    scenes = {"one": embedding_scene(points, points[:, 0], NAMES)}
    scenes["other"] = embedding_scene(-points, names=NAMES, max_points=len(NAMES) - 1)
    tab = visit(make_page(scenes, "Two"), in_notebook=True)
    tab.search("東")
    assert tab.column("written", "text") == ["東京", "東京"]
