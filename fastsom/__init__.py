"""Fast, exact self-organizing maps."""

from fastsom.grid import Grid
from fastsom.io import load
from fastsom.som import SOM

__version__ = "0.1.0"
__all__ = ["SOM", "Grid", "load"]
