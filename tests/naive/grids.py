"""Where nodes lie, and how they pull each other."""

from dataclasses import dataclass

import numpy as np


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
