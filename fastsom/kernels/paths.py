"""Shortest paths from many sources at once, a source to a lane.

Bellman-Ford does more steps than Dijkstra, but all lanes take the same ones. Sweeps run up and down
the nodes, and are few if neighbours have near numbers.
"""

import numpy as np

from fastsom.kernels.jit import kernel
from fastsom.kernels.sparse import Csr
from fastsom.kernels.vector import LANES, broadcast, lanes_within, load, minimum, store

_ALL_LANES = (1 << LANES) - 1


@kernel
def relax(graph: Csr, lengths: np.ndarray, is_open: np.ndarray) -> None:
    """Shorten the (n_nodes, LANES) `lengths` along a CSR `graph`, from the nodes that are open."""
    indptr, indices, weights = graph
    n_nodes, is_rising, is_done = len(lengths), True, False
    while not is_done:
        is_done = True
        for step in range(n_nodes):
            node = step if is_rising else n_nodes - 1 - step
            if is_open[node]:
                is_open[node] = is_done = False
                here = load(lengths, node * LANES)
                for edge in range(indptr[node], indptr[node + 1]):
                    other = indices[np.uintp(edge)]
                    known, offered = load(lengths, other * LANES), here + broadcast(weights, edge)
                    is_open[np.uintp(other)] |= lanes_within(known, offered) != _ALL_LANES
                    store(lengths, other * LANES, minimum(known, offered))
        is_rising = not is_rising
