"""The exact order of a row's nearest nodes, from distances that are rounded.

Every search ends here. Rounded distances order the nodes, except in a *close call*, where their
errors overlap. The exact distances then decide, and a tie goes to the lower node.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsom.kernels.jit import ZERO, inner


class Ranking(NamedTuple):
    """Scratch for the k nearest nodes so far: their distances, and how far off each may be."""

    distances: np.ndarray
    errors: np.ndarray

    @classmethod
    def empty(cls, k: int) -> "Ranking":
        """Return room for one thread."""
        return cls(np.empty(k), np.empty(k))


def ranker(refine: Callable[[Any, int, float, float], tuple[float, float]]) -> Callable[..., int]:
    """Return the insertion step for one form of data.

    ``refine(query, node, distance, error)`` returns a distance with a smaller error, which in the
    end is 0. `query` is whatever it needs for that.
    """

    @inner
    def rank(
        query: Any,
        node: int,
        distance: float,
        error: float,
        ranking: Ranking,
        nearest: np.ndarray,
        n_ranked: int,
    ) -> int:
        """Insert `node` among the first `n_ranked` of `nearest`, and return their new count."""
        (distances, errors), k, place = ranking, len(nearest), n_ranked
        while place > 0 and distance - error <= distances[place - 1] + errors[place - 1]:
            ahead = place - 1
            rival = ZERO + nearest[ahead]
            if distance + error >= distances[ahead] - errors[ahead]:
                if error == errors[ahead] == 0:
                    if rival < node:  # they are equal
                        break
                elif error >= errors[ahead]:
                    distance, error = refine(query, node, distance, error)
                    continue
                else:
                    distances[ahead], errors[ahead] = refine(
                        query, rival, distances[ahead], errors[ahead]
                    )
                    continue
            if place < k:
                nearest[place], distances[place] = rival, distances[ahead]
                errors[place] = errors[ahead]
            place = ahead
        if place < k:
            nearest[place], distances[place], errors[place] = node, distance, error
        return n_ranked + (n_ranked < k)

    return rank
