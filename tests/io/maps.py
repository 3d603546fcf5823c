"""Estimators for the tests of files. ``python -m tests.io.maps`` writes the version 1 fixture."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import fastsom
from fastsom import SOM
from fastsom.io import SaveMixin

VERSION_1 = Path(__file__).with_name("version1.som")


class Box(SaveMixin, BaseEstimator):
    """Holds anything, as a parameter or as fitted state."""

    _saved_private = ("_content",)

    def __init__(self, content=None, other=None):
        self.content = content
        self.other = other


def table():
    steps = np.arange(40)
    return pd.DataFrame({"length": steps * 0.5, "wing span": steps % 7 * 1.0, "größe": steps % 3})


def write_version_1():
    """Write the fixture. Files in users' hands do not change, so once released it must not."""
    grid = fastsom.Grid(2, 3, "hex", "cols")
    som = SOM(grid, sigma=(2.0, 0.5), n_epochs=4, random_state=np.random.RandomState(0))
    som.set_output(transform="pandas").fit(table())
    som.partial_fit(table())
    som.save(VERSION_1)


if __name__ == "__main__":
    write_version_1()
