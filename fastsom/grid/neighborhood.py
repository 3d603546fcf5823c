"""The weight h(u, v) with which a winner pulls another node."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NEIGHBORHOODS = ("gaussian", "geometric", "bubble", "triangle", "epanechnikov")
GAUSSIAN_CUT = 4  # in units of sigma, along each axis
_GEOMETRIC_WIDTH = 2


class Separation(NamedTuple):
    """How far apart pairs of nodes are: squared displacements along each axis, and rings."""

    x_squared: np.ndarray
    y_squared: np.ndarray
    ring: np.ndarray


@dataclass(frozen=True)
class Neighborhood:
    """A neighbourhood function, all but its width sigma."""

    kind: str | None
    max_width: int | None = None
    ring_decay: float = 0.25

    @property
    def last_ring(self) -> float:
        """The ring past which all weights are zero, whatever sigma is."""
        if self.kind is None:
            return 0
        if self.max_width is not None:
            return self.max_width
        return _GEOMETRIC_WIDTH if self.kind == "geometric" else np.inf

    @property
    def has_sigma(self) -> bool:
        """Whether the weights depend on sigma."""
        return self.kind != "geometric" and self.last_ring > 0

    @property
    def is_separable(self) -> bool:
        """Whether a weight is the product of one along x and one along y."""
        return self.kind == "gaussian" and self.max_width is None

    def reach(self, sigma: float) -> float:
        """Return the displacement along an axis past which all weights are zero."""
        if not self.has_sigma:
            return self.last_ring
        return min(self.last_ring, GAUSSIAN_CUT * sigma if self.kind == "gaussian" else sigma)

    def weights(self, sigma: float | np.ndarray, separation: Separation) -> np.ndarray:
        """Return h for each separation, broadcast against `sigma`."""
        x_squared, y_squared, ring = separation
        sigma = np.clip(sigma, 1e-3, 1e100)  # no weight changes beyond, but squares would overflow
        squared = x_squared + y_squared
        if self.kind == "gaussian":
            inside = np.sqrt(np.maximum(x_squared, y_squared)) <= GAUSSIAN_CUT * sigma
            exponent = np.maximum(squared / (-2 * sigma**2), -(GAUSSIAN_CUT**2))
            weights = np.exp(exponent) * inside
        elif self.kind == "bubble":
            weights = np.sqrt(squared) <= sigma
        elif self.kind == "triangle":
            weights = np.maximum(0, 1 - np.sqrt(squared) / sigma)
        elif self.kind == "epanechnikov":
            weights = np.maximum(0, 1 - (np.sqrt(squared) / sigma) ** 2)
        else:
            weights = np.ones_like(sigma) * float(self.ring_decay) ** ring
        return weights * np.where(ring <= self.last_ring, 1.0, 0.0)
