"""Drawing a large map."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from bench.harness import FASHION, Row, at_most, race, section
from fastsom import SOM, Grid, plot
from fastsom.plot.geometry import cells

Drawing = Callable[..., object]


def drawings(som: SOM, X: np.ndarray) -> dict[str, Drawing]:
    """Return each picture of a map of 50 features, as a call that takes `ax`."""
    labels = np.digitize(X[:, 0], np.quantile(X[:, 0], np.arange(1, 10) / 10))
    groups = 2 * (som.codebook_[:, 0] > 0) + (som.codebook_[:, 1] > 0)
    rgb = som.codebook_[:, :3] / np.ptp(som.codebook_) + 0.5
    return {
        "values": partial(plot.values, som, som.codebook_[:, 0]),
        "u_matrix": partial(plot.u_matrix, som, X),
        "hits": partial(plot.hits, som, X),
        "components": lambda ax: plot.components(som, 0, axes=ax),
        "classes": partial(plot.classes, som, X, labels),
        "classes, shares=True": partial(plot.classes, som, X, labels, shares=True),
        "borders": partial(plot.borders, som, groups),
        "colors": partial(plot.colors, som, rgb),
        "images": partial(plot.images, som, (7, 7), som.codebook_[:, :49]),
        "rows": partial(plot.rows, som, X, labels),
        "names": partial(plot.names, som, X, [f"row {row}" for row in range(len(X))]),
        "path": partial(plot.path, som, X[np.argsort(X[:200, 0])]),
        "mesh": partial(plot.mesh, som, X),
    }


def render(drawing: Drawing) -> None:
    """Draw on a new figure, down to its pixels."""
    figure, ax = plt.subplots(figsize=(8, 8))
    drawing(ax=ax)
    figure.savefig(io.BytesIO(), format="raw")
    plt.close(figure)


@section("Plots beside one Matplotlib collection", "matplotlib")
def plots() -> Iterator[Row]:
    """A 100 × 100 hex map and 10,000 rows of fashion50, from a new figure to 800 × 800 pixels.

    A plot's time includes finding the rows' winners. The yardstick is one `PolyCollection` of the
    same hexagons with a colour bar, on Matplotlib's defaults.
    """
    X = FASHION.load()[:10_000]
    som = FASHION.som(grid=Grid(FASHION.side, FASHION.side, "hex")).fit(X)
    hexagons = cells(som.grid_)[0]

    def collection(ax: Axes) -> None:
        plt.colorbar(ax.add_collection(PolyCollection(hexagons, array=som.codebook_[:, 0])))

    contestants = drawings(som, X) | {"collection": collection}
    timings = race({name: partial(render, drawing) for name, drawing in contestants.items()})
    theirs = timings.pop("collection")
    for name, ours in timings.items():
        times = {"plot": f"`{name}`", "fastsom": ours, "one collection": theirs}
        yield times | at_most(ours.seconds / theirs.seconds, 2)
