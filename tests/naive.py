"""Each rule of the library, stated slowly and obviously. Nothing here imports fastsom.

Everything is float64, and dense (n, K) and (K, K) arrays are fine.
"""

from dataclasses import dataclass

import numpy as np

# Grids


@dataclass
class Geometry:
    """Where the nodes are, and how each node v lies from each node u, as [u, v]."""

    positions: np.ndarray  # (K, 2)
    rings: np.ndarray  # (K, K)
    squared: np.ndarray  # (K, K) squared distance
    displacements: np.ndarray  # (K, K, 2), the short way round
    touching: np.ndarray  # (K, K)
    periods: tuple = (np.inf, np.inf)
    is_graph: bool = False


def lattice(layout, kind="rect", wrap=None):
    """The geometry of a (rows, cols) array of node numbers, where -1 is a hole."""
    n_rows, n_cols = layout.shape
    row, col = np.array([np.argwhere(layout == u)[0] for u in range(layout.max() + 1)]).T
    wraps_rows, wraps_cols = wrap in ("rows", "both"), wrap in ("cols", "both")
    x = col + 0.5 * (row % 2) if kind == "hex" else col.astype(float)
    squared_pitch = 0.75 if kind == "hex" else 1.0
    pitch = np.sqrt(squared_pitch)

    dx = short_way(x[None, :] - x[:, None], n_cols if wraps_cols else np.inf)
    dr = short_way(row[None, :] - row[:, None], n_rows if wraps_rows else np.inf)
    if kind == "hex":
        # Each step to another row also goes half a cell sideways for free.
        rings = abs(dr) + np.maximum(0, abs(dx) - abs(dr) / 2)
        touching = rings == 1
    else:
        rings = abs(dr) + abs(dx)
        touching = np.maximum(abs(dr), abs(dx)) == 1
    return Geometry(
        positions=np.column_stack([x, row * pitch]),
        rings=rings,
        squared=dx**2 + squared_pitch * dr**2,
        displacements=np.dstack([dx, dr * pitch]),
        touching=touching,
        periods=(n_cols if wraps_cols else np.inf, n_rows * pitch if wraps_rows else np.inf),
    )


def full_lattice(n_rows, n_cols, kind="rect", wrap=None):
    return lattice(np.arange(n_rows * n_cols).reshape(n_rows, n_cols), kind, wrap)


def graph(adjacency, positions):
    hops = np.where(adjacency | adjacency.T, 1.0, np.inf)
    np.fill_diagonal(hops, 0)
    for via in range(len(hops)):
        hops = np.minimum(hops, hops[:, [via]] + hops[[via], :])
    displacements = positions[None, :] - positions[:, None]
    return Geometry(positions, hops, hops**2, displacements, hops == 1, is_graph=True)


def short_way(offset, period):
    return offset if np.isinf(period) else offset - period * np.round(offset / period)


def pulls(geometry, neighborhood, sigma=1.0, max_width=None, ring_decay=0.25):
    """The (K, K) weights h[u, v] of node v when u wins."""
    g2, g = geometry.squared, np.sqrt(geometry.squared)
    if neighborhood == "gaussian":
        reach = g if geometry.is_graph else abs(geometry.displacements).max(axis=2)
        h = np.where(reach > 4 * sigma, 0.0, np.exp(-g2 / (2 * sigma**2)))
    elif neighborhood == "geometric":
        h = ring_decay**geometry.rings
        max_width = 2 if max_width is None else max_width
    elif neighborhood == "bubble":
        h = np.where(g <= sigma, 1.0, 0.0)
    elif neighborhood == "triangle":
        h = np.maximum(0, 1 - g / sigma)
    elif neighborhood == "epanechnikov":
        h = np.maximum(0, 1 - g2 / sigma**2)
    else:
        assert neighborhood is None
        h = np.zeros_like(g)
    if max_width is not None:
        h[geometry.rings > max_width] = 0
    np.fill_diagonal(h, 1)
    return h


# Winners


def squared_distances(X, C):
    """(n, K) sums of squared differences, added in float64 in feature order."""
    X, C = np.asarray(X, dtype=float), np.asarray(C, dtype=float)
    total = np.zeros((len(X), len(C)))
    for first in range(0, len(X), 128):  # a part that fits the cache is several times quicker
        part = slice(first, first + 128)
        for x, c in zip(X[part].T, C.T.copy(), strict=True):
            total[part] += (x[:, None] - c[None, :]) ** 2
    return total


def unit(X):
    X = np.asarray(X, dtype=float)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def distance_matrix(X, C, metric="euclidean"):
    if metric == "cosine":
        return 1 - unit(X) @ unit(C).T
    return np.sqrt(squared_distances(X, C))


def nearest(X, C, k, metric="euclidean"):
    """Distances to the k nearest nodes and those nodes, the lowest index first on a tie."""
    if metric == "cosine":
        X, C = unit(X), unit(C)
    squared = squared_distances(X, C)
    nodes = np.argsort(squared, axis=1, kind="stable")[:, :k]
    squared = np.take_along_axis(squared, nodes, axis=1)
    return squared / 2 if metric == "cosine" else np.sqrt(squared), nodes


def winners(X, C):
    return squared_distances(X, C).argmin(axis=1)


# Updates. `project` is applied to the nodes after each update: `unit` under cosine.


def stochastic_epoch(X, C, h, alpha, weights, project=np.array):
    for x, weight in zip(X, weights, strict=True):
        step = min(1, alpha * weight) * h[winners([x], C)[0]]
        C = project(C + step[:, None] * (x - C))
    return C


def minibatch_step(X, C, h, alpha, weights):
    pull = weights[:, None] * h[winners(X, C)] / weights.sum()
    moved = C.copy()
    for v in np.flatnonzero(pull.sum(axis=0)):
        mean = np.average(X, axis=0, weights=pull[:, v])
        moved[v] += min(1, alpha * pull[:, v].sum()) * (mean - C[v])
    return moved


def masses(X, C, h, weights):
    return weights @ h[winners(X, C)]


def cmeans_step(X, C, h, alpha, weights, adjust_ratio=0.5):
    """One update; `alpha` is a number or a (K, 1) array."""
    pull = weights[:, None] * h[winners(X, C)]
    stuck = pull.sum(axis=0) == 0
    targets = C.copy()
    for v in np.flatnonzero(~stuck):
        targets[v] = np.average(X, axis=0, weights=pull[:, v])
    adjusted = targets.copy()
    for v in np.flatnonzero(stuck):
        from_others = np.where(np.arange(len(C)) == v, 0, h[:, v])
        if from_others.any():
            mean = np.average(targets, axis=0, weights=from_others)
            adjusted[v] = (1 - adjust_ratio) * C[v] + adjust_ratio * mean
    return alpha * adjusted + (1 - alpha) * C


def lloyd_step(X, C):
    labels = winners(X, C)
    return np.array([X[labels == v].mean(axis=0) if v in labels else c for v, c in enumerate(C)])


def schedule(name, first, last, n_epochs):
    p = np.arange(n_epochs) / max(n_epochs - 1, 1)
    return {
        "exponential": first * (last / first) ** p,
        "linear": first + (last - first) * p,
        "inverse": first / (1 + p * (first / last - 1)),
    }[name]


def shift(before, after):
    return np.linalg.norm(after - before, axis=1).mean()


# Starts


def principal_axes(X):
    """The axes of the centred data as rows, each with its largest component positive."""
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2]
    return np.array([axis * np.sign(axis[abs(axis).argmax()]) for axis in axes])


def pca_start(X, n_rows, n_cols, scale=1.0):
    """The sheet of a rectangular map that is not square."""
    axes = principal_axes(X)[:2]
    scores = (X - X.mean(axis=0)) @ axes.T
    low, high = np.percentile(scores, [1, 99], axis=0, method="inverted_cdf")
    across, down = np.meshgrid(np.linspace(-1, 1, n_cols), np.linspace(-1, 1, n_rows))
    sides = (down, across) if n_rows > n_cols else (across, down)
    sheet = np.column_stack([side.ravel() for side in sides])
    return X.mean(axis=0) + ((low + high) / 2 + scale * sheet * (high - low) / 2) @ axes


# Measures


def transform(X, C, geometry):
    """Positions, not yet folded back where the grid wraps."""
    positions = []
    for squared in squared_distances(X, C):
        winner = squared.argmin()
        nodes = [winner, *np.flatnonzero(geometry.touching[winner])]
        excess = squared[nodes] - squared[winner]
        weights = np.exp(-excess / (0.5 * excess.mean())) if excess.any() else None
        offset = np.average(geometry.displacements[winner, nodes], axis=0, weights=weights)
        positions.append(geometry.positions[winner] + offset)
    return np.array(positions)


def quantization_error(X, C, metric="euclidean", weights=None):
    return np.average(nearest(X, C, 1, metric)[0][:, 0], weights=weights)


def topographic_error(X, C, geometry, metric="euclidean"):
    first, second = nearest(X, C, 2, metric)[1].T
    return np.mean(~geometry.touching[first, second])


def u_matrix(C, geometry, metric="euclidean"):
    """NaN for a node without neighbours."""
    distances = distance_matrix(C, C, metric)
    pairs = zip(distances, geometry.rings == 1, strict=True)
    return np.array([row[ring].mean() if ring.any() else np.nan for row, ring in pairs])
