"""The asv suite of `fastsom.plot`: every public call, on a small and a large map."""

import io

import numpy as np
from matplotlib import pyplot as plt

from bench.harness import Case
from bench.sections.plots import drawings, render
from fastsom import plot

SIDES = {"small": 10, "large": 100}
ON_AXES = ["values", "u_matrix", "hits", "components", "classes", "classes, shares=True"]
ON_AXES += ["borders", "colors", "images", "rows", "names", "path", "mesh"]


def _save(axes: np.ndarray) -> None:
    np.ravel(axes)[0].figure.savefig(io.BytesIO(), format="raw")
    plt.close("all")


OTHERS = {
    "scatter": lambda b: _save(plot.scatter(b.X[:, :2], names=b.names)),
    "history": lambda b: _save(plot.history(b.som)),
    "snapshots": lambda b: _save(plot.snapshots(b.som, b.X)),
    "interactive": lambda b: plot.interactive(b.som, b.X, names=b.names).to_html(),
    "interactive_scatter": lambda b: plot.interactive_scatter(b.X[:, :2], names=b.names).to_html(),
}


class Plots:
    params = (list(SIDES), [*ON_AXES, *OTHERS])
    param_names = ("size", "call")
    timeout = 300

    def setup(self, size: str, call: str) -> None:
        case = Case("fashion50", SIDES[size])
        self.X = case.load()[: 100 * case.side]
        self.som, self.names = case.som().fit(self.X), np.arange(len(self.X))
        self.drawings = drawings(self.som, self.X)

    def time_call(self, size: str, call: str) -> None:
        if call in OTHERS:
            OTHERS[call](self)
        else:
            render(self.drawings[call])
