"""Pictures in which each node shows its own vector, as a colour or as a small image."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastsom.data.checks import as_numbers
from fastsom.grid import Grid
from fastsom.limits import check_table_size
from fastsom.metrics.pipelines import node_features
from fastsom.plot import canvas, geometry, inputs
from fastsom.plot.inputs import Map

_SHARP_PIXELS = 1000  # along the mosaic: enough to set small tiles at even gaps


def colors(som: Map, vectors: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each node as the colour whose red, green and blue are its three features.

    Parameters
    ----------
    som : fitted map or Pipeline
    vectors : array-like, shape (n_nodes, 3), optional
        By default the codebook. Values of about 0 to 1 or 0 to 255 are colours as they are. Any
        others are stretched, so that each feature fills its channel.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    grid = inputs.grid_of(som)
    rgb = _as_rgb(_node_vectors(som, vectors, (3,)))
    ax = canvas.map_axes(grid, ax)
    canvas.add_cells(ax, grid, rgb)
    return ax


def images(
    som: Map,
    shape: tuple[int, ...],
    vectors: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw each node as a small image, all on one scale.

    Parameters
    ----------
    som : fitted map or Pipeline
    shape : (height, width) or (height, width, 3)
        The shape of one image. Colour values are read as in `colors`.
    vectors : array-like, shape (n_nodes, n_values), optional
        By default the codebook, transformed back through a Pipeline's scaling and PCA.
    ax : Axes, optional
    **style
        Arguments of `imshow`, such as `cmap`.

    Returns
    -------
    Axes
    """
    grid, shape = inputs.grid_of(som), tuple(shape)
    if len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise ValueError(f"shape must be (height, width) or (height, width, 3), got {shape}.")
    tiles = _node_vectors(som, vectors, shape)
    if len(shape) == 3:
        tiles = np.pad(_as_rgb(tiles), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
    mosaic, (left, low), (right, high) = _mosaic(grid, tiles)
    ax = canvas.map_axes(grid, ax)
    ends = (high, low) if grid.lattice else (low, high)
    style.setdefault("cmap", "gray_r")
    ax.imshow(mosaic, extent=(left, right, *ends), origin="upper", **style)
    return ax


def _node_vectors(som: Map, vectors: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    nodes = node_features(som)[0] if vectors is None else as_numbers(vectors, "vectors")
    nodes = nodes.astype(np.float64, copy=False)
    n_nodes, size = len(inputs.grid_of(som)), math.prod(shape)
    if nodes.shape[:1] != (n_nodes,) or nodes.size != n_nodes * size:
        raise ValueError(
            f"This picture needs {size} values for each of the {n_nodes} nodes, got shape "
            f"{nodes.shape}. Pass them as vectors."
        )
    return nodes.reshape(n_nodes, *shape)


def _as_rgb(values: np.ndarray) -> np.ndarray:
    """Nodes can lie a little outside the data, so values just past 1 do not mean bytes."""
    low, high = values.min(), values.max()
    if low >= -0.25 and high <= 2:
        return np.clip(values, 0, 1)
    if low >= -64 and 32 < high <= 320:
        return np.clip(values / 255, 0, 1)
    channels = values.reshape(-1, 3)
    spans = np.ptp(channels, axis=0)
    return (values - channels.min(axis=0)) / np.where(spans > 0, spans, 1)


def _mosaic(grid: Grid, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Paste the tiles into one image, and return it with its lowest and highest (x, y)."""
    pixels = np.array(tiles.shape[2:0:-1])
    room = {"rect": 0.94, "hex": 0.82, None: 0.9}[grid.lattice] * geometry.cell_width(grid)
    half = room / 2 * pixels / pixels.max()
    boxes, nodes = geometry.across_seams(grid, grid.positions[:, None] + [-half, half])
    low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    zoom = max(1, round(_SHARP_PIXELS * room / pixels.max() / (high - low).max()))
    scale = zoom * pixels.max() / room
    offsets = boxes[:, 0] - low
    if grid.lattice is None:  # its y runs upwards, against the rows of an image
        offsets[:, 1] = high[1] - boxes[:, 1, 1]
    corners, (width, height) = np.rint(offsets * scale).astype(int), pixels * zoom
    n_cols, n_rows = corners.max(axis=0) + pixels * zoom
    check_table_size("mosaic", int(n_rows), int(n_cols), "Use smaller images or a smaller map.")
    mosaic = np.full((n_rows, n_cols, *tiles.shape[3:]), np.nan if tiles.ndim == 3 else 0.0)
    tiles = tiles.repeat(zoom, axis=1).repeat(zoom, axis=2)
    for node, (left, top) in zip(nodes, corners.tolist(), strict=True):
        mosaic[top : top + height, left : left + width] = tiles[node]
    return mosaic, low, high
