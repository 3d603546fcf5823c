"""Fast, exact self-organizing maps."""

from importlib import import_module
from types import ModuleType

from fastsom.grid import Grid
from fastsom.io import load
from fastsom.som import SOM
from fastsom.variants import (
    GrowingSOM,
    LayeredSOM,
    SOMClassifier,
    SOMClustering,
    SOMOutlierDetector,
    SOMRegressor,
)

__version__ = "0.1.0"
__all__ = [
    "SOM",
    "Grid",
    "GrowingSOM",
    "LayeredSOM",
    "SOMClassifier",
    "SOMClustering",
    "SOMOutlierDetector",
    "SOMRegressor",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    """Import the slower and the optional parts on first use."""
    if name in ("embed", "metrics", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
