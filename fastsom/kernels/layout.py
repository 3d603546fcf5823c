"""The arrays that the dense search reads. `fastsom.search.index` and `frame` fill them."""

from typing import NamedTuple

import numpy as np


class Packing(NamedTuple):
    """The rows as points: ``(source[row] - centre) * scale``."""

    source: np.ndarray
    centre: np.ndarray
    scale: float
    unit: float  # turns a true distance into one between points
    slack: float  # bounds a score's rounding error; see `fastsom.kernels.search`


class Tiling(NamedTuple):
    """Points in tiles. The leaves come first and hold nodes; any others hold centres of balls."""

    tiles: np.ndarray
    tile_nodes: np.ndarray
    tile_rests: np.ndarray  # the longest rest of each leaf's sketches
    pairs: np.ndarray  # these two are empty unless there are coarse scores
    steps: np.ndarray


class Tree(NamedTuple):
    """Links between tiles. Each point of an inner tile is the centre of a ball around a child."""

    leaves: np.ndarray  # by node
    parents: np.ndarray
    children: np.ndarray
    radii: np.ndarray


class Scratch(NamedTuple):
    """One thread's working arrays, for one block of rows at a time."""

    members: np.ndarray  # the row in each lane
    starts: np.ndarray  # where each of those begins in the flattened source
    block: np.ndarray  # their points, feature by feature
    pairs: np.ndarray  # the same as int16 pairs
    scores: np.ndarray  # against the nodes of the kept leaves
    kept: np.ndarray  # the leaves that may hold a nearest node
    seeds: np.ndarray  # the tiles from which the tree is walked
    stack: np.ndarray
    stamps: np.ndarray  # for each tile, the last block that had it as a seed
    bounds: np.ndarray  # each row's k least upper bounds
