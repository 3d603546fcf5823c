"""Where nodes sit, which are neighbours, and how per-node values spread between them."""

from fastsom.grid.grid import Grid
from fastsom.grid.neighborhood import NEIGHBORHOODS, Neighborhood

__all__ = ["NEIGHBORHOODS", "Grid", "Neighborhood"]
