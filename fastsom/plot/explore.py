"""The calls that make an interactive page. Bokeh is imported only when one of them runs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from fastsom.plot.extra import require
from fastsom.plot.inputs import Feature, Map
from fastsom.plot.scene import MAX_POINTS, Scene, embedding_scene, map_scene

if TYPE_CHECKING:
    from fastsom.plot.page import Page


def interactive(
    som: Map,
    X: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    names: ArrayLike | None = None,
    features: Iterable[Feature] | None = None,
    feature_names: ArrayLike | None = None,
    title: str = "Self-organizing map",
    max_points: int = MAX_POINTS,
) -> "Page":
    """Make a page to zoom, hover over and search rows on a map.

    Parameters
    ----------
    som : fitted map or Pipeline
    X : array-like, shape (n_samples, n_features)
    labels : array-like, shape (n_samples,), optional
        They colour the dots, as in `rows`.
    names : array-like, shape (n_samples,), optional
        Earlier names get room first, and zooming in shows more.
    features : list of int or str, optional
        The features that can colour the nodes. By default the 64 that vary most over the map.
    feature_names : array-like of str, shape (n_features,), optional
    title : str, default="Self-organizing map"
    max_points : int, default=20_000
        Of more rows than this, only those nearest to each node are drawn and searched. The nodes
        still count all.

    Returns
    -------
    Page
        It shows itself in a notebook, and ``save(path)`` writes one HTML file that works offline.
    """
    scene = map_scene(som, X, labels, names, features, feature_names, max_points)
    return make_page({"": scene}, title)


def interactive_scatter(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    names: ArrayLike | None = None,
    title: str = "Embedding",
    max_points: int = MAX_POINTS,
) -> "Page":
    """Make the page of `interactive` for any 2-D embedding, without a map.

    Parameters
    ----------
    points : array-like, shape (n_samples, 2)
        Those with NaN are left out.
    labels, names, title
        As for `interactive`.
    max_points : int, default=20_000
        More points than this are counted in square bins, and the first of each bin are drawn.

    Returns
    -------
    Page
    """
    return make_page({"": embedding_scene(points, labels, names, max_points)}, title)


def make_page(scenes: dict[str, Scene], title: str) -> "Page":
    """Put scenes side by side, each under its caption, with one search box for all."""
    require("bokeh")
    from fastsom.plot.page import Page

    return Page(scenes, title)
