"""Fast, exact self-organizing maps."""

from fastsom.grid import Grid
from fastsom.io import load
from fastsom.som import SOM
from fastsom.variants import GrowingSOM, LayeredSOM, SOMClassifier, SOMClustering, SOMRegressor

__version__ = "0.1.0"
__all__ = [
    "SOM",
    "Grid",
    "GrowingSOM",
    "LayeredSOM",
    "SOMClassifier",
    "SOMClustering",
    "SOMRegressor",
    "load",
]
