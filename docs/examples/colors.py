"""Random RGB colours, ordered on four kinds of grid."""

import numpy as np
from matplotlib import pyplot as plt
from scipy.spatial.distance import cdist

from fastsom import SOM, Grid, plot

X = np.random.default_rng(0).random((5000, 3))

radii = np.hypot(*np.mgrid[-10:11, -10:11])
is_node = (radii > 3.5) & (radii < 10.5)
ring = np.where(is_node, np.cumsum(is_node).reshape(is_node.shape) - 1, -1)

turns = np.arange(150) + 0.5
seeds = np.sqrt(turns)[:, None] * np.column_stack(
    [np.cos(2.39996 * turns), np.sin(2.39996 * turns)]
)

grids = {
    "rectangle": Grid(21, 21),
    "hexagons on a torus": Grid(22, 19, lattice="hex", wrap="both"),
    "holes": Grid.from_layout(ring),
    "graph": Grid.from_graph(cdist(seeds, seeds) < 2.4, positions=seeds),
}
figure, axes = plt.subplots(1, 4, figsize=(11, 3.05), layout="constrained")
for ax, (name, grid) in zip(axes, grids.items(), strict=True):
    plot.colors(SOM(grid, random_state=0).fit(X), ax=ax).set_title(name)
figure.savefig("colors.png", dpi=120)
