"""Distances from rows to all nodes, in float64, for layers whose metrics differ."""

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN, TANIMOTO, accumulate, squared
from fastsom.kernels.jit import kernel
from fastsom.kernels.vector import LANES, fma, load, splat, store, where_less


@kernel
def add_layer(
    X: np.ndarray,
    tiles: np.ndarray,
    metric: int,
    gains: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the squared distances from `rows` to all nodes, times each row's gain.

    `tiles` is the codebook as (n_tiles, n_features, LANES), and `out` has as many lanes.
    """
    zero, width = splat(0.0), X.shape[1]
    for at in range(len(rows)):
        x, gain = X[rows[at]], gains[rows[at]]
        if gain == 0:
            continue
        scale = splat(gain * squared(1.0, x, metric))
        for tile in range(len(tiles)):
            total, lengths = zero, zero
            for feature in range(width):
                if not np.isnan(x[feature]):
                    value = splat(np.float64(x[feature]))
                    nodes = load(tiles, (tile * width + feature) * LANES)
                    total = accumulate(total, value - nodes, metric)
                    if metric == TANIMOTO:
                        lengths = fma(value, value, fma(nodes, nodes, lengths))
            if metric == TANIMOTO:
                total = where_less(zero, lengths, (total + total) / (total + lengths), zero)
            if metric != EUCLIDEAN:
                total = total * total
            place = (at * len(tiles) + tile) * LANES
            store(out, place, fma(scale, total, load(out, place)))
