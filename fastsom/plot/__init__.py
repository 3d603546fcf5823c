"""Pictures of a fitted map in Matplotlib, and an interactive page in Bokeh."""

# ruff: noqa: E402

from fastsom.plot.extra import require

require("matplotlib")

from fastsom.plot.explore import interactive, interactive_scatter
from fastsom.plot.items import names, path, rows, scatter
from fastsom.plot.nodes import borders, classes, components, hits, u_matrix, values
from fastsom.plot.tiles import colors, images
from fastsom.plot.training import history, mesh, snapshots

__all__ = [
    "borders",
    "classes",
    "colors",
    "components",
    "history",
    "hits",
    "images",
    "interactive",
    "interactive_scatter",
    "mesh",
    "names",
    "path",
    "rows",
    "scatter",
    "snapshots",
    "u_matrix",
    "values",
]
