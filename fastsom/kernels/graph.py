"""Neighbours on a graph, found by walking it, so that no table of all pairs is needed."""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import ZERO, inner, kernel

FAR_HOPS = 255  # in the table: cut off, or too far for it
FEW_HOPS = 4  # so short a walk is quicker than the table


class Walker(NamedTuple):
    """A graph in CSR form, and one thread's scratch for breadth-first walks."""

    indptr: np.ndarray
    indices: np.ndarray
    hops: np.ndarray  # to each node in the last walk, or -1
    reached: np.ndarray  # the nodes of the last walk
    table: np.ndarray  # of all hops, which is quicker than a long walk; empty for a large graph


@inner
def walk(walker: Walker, origin: int, max_hops: int, n_before: int) -> int:
    """List the nodes within `max_hops` of `origin`, and return their count.

    `n_before` is the count from the walker's last walk, whose marks are cleared. Without a table,
    the nearest come first.
    """
    indptr, indices, hops, reached, table = walker
    if len(table) and max_hops > FEW_HOPS:
        count, most = 0, min(max_hops, FAR_HOPS - 1)
        for other in range(len(hops)):
            ring = table[origin, other]
            hops[other], reached[np.uintp(count)] = ring if ring <= most else -1, other
            count += ring <= most
        return count
    for node in reached[:n_before]:
        hops[node] = -1
    reached[0], hops[origin] = origin, 0
    done, count = 0, 1
    while done < count and hops[reached[done]] < max_hops:
        node = reached[done]
        done += 1
        for neighbor in indices[indptr[node] : indptr[node + 1]]:
            if hops[neighbor] < 0:
                hops[neighbor], reached[count] = hops[node] + 1, neighbor
                count += 1
    return count


@kernel
def spread_by_hops(
    walker: Walker, weights: np.ndarray, source: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Add to each node of `out` the nodes of `source`, each times the weight of its hop count."""
    hops, reached = walker.hops, walker.reached
    count = ZERO
    for node in range(start, stop):
        count, total = walk(walker, node, len(weights) - 1, count), out[node]
        for neighbor in reached[:count]:
            weight, values = weights[hops[neighbor]], source[np.uintp(neighbor)]
            if values[len(values) - 1] != 0:
                for feature in range(len(values)):
                    total[feature] += weight * values[feature]


@kernel
def list_within(
    walker: Walker, by_hops: np.ndarray, origins: np.ndarray, nodes: np.ndarray, weights: np.ndarray
) -> None:
    """Write a row for each of `origins`: the nodes that `by_hops` has a weight for, and those."""
    hops, reached = walker.hops, walker.reached
    count = ZERO
    for row in range(len(origins)):
        count = walk(walker, ZERO + origins[row], len(by_hops) - 1, count)
        for at in range(count):
            nodes[row, at], weights[row, at] = reached[at], by_hops[hops[reached[at]]]


@kernel
def tabulate_hops(walker: Walker, table: np.ndarray, start: int, stop: int) -> None:
    """Write the hops from a range of nodes to all that they reach within `FAR_HOPS` less one."""
    hops, reached = walker.hops, walker.reached
    count = ZERO
    for node in range(start, stop):
        count = walk(walker, node, ZERO + FAR_HOPS - 1, count)
        for neighbor in reached[:count]:
            table[node, neighbor] = hops[neighbor]


@kernel
def count_rings(walker: Walker, widest: np.ndarray) -> None:
    """Raise ``widest[s]`` to the most nodes that any node has at s hops."""
    hops, reached = walker.hops, walker.reached
    count = ZERO
    for node in range(len(hops)):
        count, size = walk(walker, node, len(widest) - 1, count), 0
        for at in range(1, count):
            ring = hops[reached[at]]
            size = size + 1 if ring == hops[reached[at - 1]] else 1
            widest[ring] = max(widest[ring], size)


@kernel
def link_rings(
    walker: Walker, first_columns: np.ndarray, forward: np.ndarray, inverse: np.ndarray
) -> None:
    """Put each pair of nodes in the first column of its ring that is free at both ends."""
    hops, reached = walker.hops, walker.reached
    count = ZERO
    for node in range(len(hops)):
        count = walk(walker, node, len(first_columns) - 1, count)
        for neighbor in reached[1:count]:
            column = first_columns[hops[neighbor]]
            while forward[node, column] >= 0 or inverse[neighbor, column] >= 0:
                column += 1
            forward[node, column], inverse[neighbor, column] = neighbor, node
