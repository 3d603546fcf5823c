"""New nodes at the border of a lattice."""

import numpy as np
from scipy.spatial import KDTree

from fastsom.grid import Grid

_MARGIN = 2  # free cells around the nodes; even, so that hex rows keep their shift
_MOST_TIES = 6
_OVERSHOOT = 0.5


def grow(
    grid: Grid, codebook: np.ndarray, errors: np.ndarray, count: int
) -> tuple[Grid, np.ndarray]:
    """Return a grid and its codebook with up to `count` more nodes. Old ones keep their numbers.

    Each node offers its error to the free cells nearest to it, so that one in the interior pushes
    the border out too. The cells with the most get a node, just beyond their worst neighbour.
    """
    lattice = str(grid.lattice)
    layout = np.pad(np.asarray(grid.layout), _MARGIN, constant_values=-1)
    canvas, cell_nodes = Grid(len(layout), layout.shape[1], lattice), layout.ravel()
    around = canvas.neighbor_graph(1)[0]
    neighbors = np.where(around >= 0, cell_nodes[around], -1)
    free = np.flatnonzero((cell_nodes < 0) & (neighbors >= 0).any(axis=1))
    node_cells = np.argsort(cell_nodes)[-len(grid) :]

    gaps, nearest = KDTree(canvas.positions[free]).query(canvas.positions[node_cells], _MOST_TIES)
    is_nearest = gaps <= gaps[:, :1] + 1e-9
    offers = is_nearest * (errors / is_nearest.sum(axis=1))[:, None]
    scores = np.bincount(nearest[is_nearest], offers[is_nearest], len(free))
    shares = (scores / scores.max()).round(9)  # so that rounding does not break ties
    chosen = free[np.argsort(-shares, kind="stable")[:count]]

    worst = np.append(errors, -1)[neighbors[chosen]].argmax(axis=1)
    parents = neighbors[chosen, worst]
    kin = np.column_stack([parents, neighbors[node_cells[parents]]])
    middles = codebook[kin].mean(axis=1, where=kin[:, :, None] >= 0)
    born = codebook[parents] + _OVERSHOOT * (codebook[parents] - middles)

    cell_nodes[chosen] = len(grid) + np.arange(len(chosen))
    rows, cols = np.nonzero(layout >= 0)
    top = rows.min() - rows.min() % 2 * (lattice == "hex")
    cropped = layout[top : rows.max() + 1, cols.min() : cols.max() + 1]
    return Grid.from_layout(cropped, lattice), np.vstack([codebook, born])
