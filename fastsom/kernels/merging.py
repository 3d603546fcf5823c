"""Groups of nodes with a small normalised cut: merged pair by pair, and then moved node by node.

A group's *volume* is the weight of its rows, and its *inner* weight that of the links within it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import inner, kernel
from fastsom.kernels.sparse import Csr

# What makes two groups the next to merge.
CUT, AVERAGE, GAIN = range(3)

# Each group is taken to share this part of a handful of rows with others. So of equally clean
# groups, the small ones are the first to be merged.
UNSEEN_LINK = 0.025
_MOST_SWEEPS = 20


class Groups(NamedTuple):
    """Scratch with an entry for each group."""

    volumes: np.ndarray
    inners: np.ndarray
    toward: np.ndarray  # the links of the node in hand; all zero between nodes


@inner
def cohesion(inner_weight: float, volume: float, handful: float) -> float:
    """Return the share of a group's links that stay within it. A `handful` of rows gets less."""
    is_small = volume < 6 * handful
    return inner_weight / volume * (-math.expm1(-((volume / handful) ** 2)) if is_small else 1.0)


@inner
def _worth(inner_weight: float, volume: float, handful: float) -> float:
    return cohesion(inner_weight - UNSEEN_LINK * handful, volume, handful)


@inner
def _attraction(
    links: np.ndarray,
    volumes: np.ndarray,
    own: np.ndarray,
    a: int,
    b: int,
    rule: int,
    handful: float,
) -> float:
    if rule == CUT:
        return links[a, b] * (1 / volumes[a] + 1 / volumes[b])
    if rule == AVERAGE:
        return links[a, b] / (volumes[a] * volumes[b])
    joined = links[a, a] + links[b, b] + 2 * links[a, b]
    return _worth(joined, volumes[a] + volumes[b], handful) - own[a] - own[b]


@kernel
def merge_all(
    links: np.ndarray,
    volumes: np.ndarray,
    rule: int,
    handful: float,
    scratch: np.ndarray,
    partners: np.ndarray,
    merges: np.ndarray,
) -> None:
    """Write the pairs (kept, absorbed) that join all nodes. `links` and `volumes` are used up.

    Each group remembers its best partner, and looks for a new one only when that has changed.
    """
    n_nodes, own, strengths = len(links), scratch[0], scratch[1]
    for node in range(n_nodes):
        own[node], partners[node] = _worth(links[node, node], volumes[node], handful), -1
    for step in range(n_nodes - 1):
        kept = -1
        for a in range(n_nodes):
            if volumes[a] == 0:
                continue
            if partners[a] < 0:
                for b in range(n_nodes):
                    if volumes[b] > 0 and b != a:
                        strength = _attraction(links, volumes, own, a, b, rule, handful)
                        if partners[a] < 0 or strength > strengths[a]:
                            partners[a], strengths[a] = b, strength
            if kept < 0 or strengths[a] > strengths[kept]:
                kept = a
        # The lower number stays, so that rounding cannot change the names of the groups.
        kept, gone = min(kept, partners[kept]), max(kept, partners[kept])
        merges[step, 0], merges[step, 1] = kept, gone
        joined = links[kept, kept] + links[gone, gone] + 2 * links[kept, gone]
        for b in range(n_nodes):
            links[kept, b] = links[b, kept] = links[kept, b] + links[gone, b]
        links[kept, kept], volumes[kept], volumes[gone] = joined, volumes[kept] + volumes[gone], 0
        own[kept], partners[kept] = _worth(joined, volumes[kept], handful), -1
        for b in range(n_nodes):
            if volumes[b] > 0 and b != kept:
                strength = _attraction(links, volumes, own, kept, b, rule, handful)
                if strength >= strengths[b]:
                    partners[b], strengths[b] = kept, strength
                elif partners[b] == kept or partners[b] == gone:
                    partners[b] = -1


@kernel
def add_links(near: np.ndarray, shares: np.ndarray, weights: np.ndarray, links: np.ndarray) -> None:
    """Link each two of a row's `near` nodes by its weight times their `shares` of it."""
    for row in range(len(near)):
        for first in range(near.shape[1]):
            partners, weight = links[near[row, first]], weights[row] * shares[row, first]
            for second in range(near.shape[1]):
                partners[np.uintp(near[row, second])] += weight * shares[row, second]


@kernel
def cut_tree(merges: np.ndarray, n_merges: int, labels: np.ndarray) -> None:
    """Write each node's group after the first `n_merges`, numbered from 0."""
    for node in range(len(labels)):
        labels[node] = node
    for step in range(n_merges):
        labels[merges[step, 1]] = merges[step, 0]
    count = 0
    for node in range(len(labels)):  # a node's parent is lower, and so has its number already
        if labels[node] == node:
            labels[node], count = count, count + 1
        else:
            labels[node] = labels[labels[node]]


@kernel
def refine(
    links: Csr,
    volumes: np.ndarray,
    handful: float,
    may_move: bool,
    labels: np.ndarray,
    groups: Groups,
    cuts: np.ndarray,
) -> None:
    """Move single nodes while that lowers the cut, and write each group's part of the cut."""
    (indptr, indices, weights), (sizes, inners, toward) = links, groups
    for node in range(len(labels)):
        sizes[labels[node]] += volumes[node]
        for at in range(indptr[node], indptr[node + 1]):
            inners[labels[node]] += weights[at] * (labels[indices[at]] == labels[node])
    for _ in range(_MOST_SWEEPS * may_move):
        has_moved = False
        for node in range(len(labels)):
            old, volume, loop = labels[node], volumes[node], 0.0
            if sizes[old] <= volume * (1 + 1e-6):  # it is the group's last node
                continue
            for at in range(indptr[node], indptr[node + 1]):
                toward[labels[indices[at]]] += weights[at]
                loop += weights[at] * (indices[at] == node)
            left = inners[old] - 2 * toward[old] + loop
            loss = cohesion(inners[old], sizes[old], handful)
            loss -= cohesion(left, sizes[old] - volume, handful)
            best, best_inner, best_gain = old, 0.0, loss + 1e-9
            for new in range(len(sizes)):
                if toward[new] > 0 and new != old:
                    joined = inners[new] + 2 * toward[new] + loop
                    gain = cohesion(joined, sizes[new] + volume, handful)
                    gain -= cohesion(inners[new], sizes[new], handful)
                    if gain > best_gain:
                        best, best_inner, best_gain = new, joined, gain
                toward[new] = 0
            if best != old:
                inners[old], inners[best], labels[node], has_moved = left, best_inner, best, True
                sizes[old], sizes[best] = sizes[old] - volume, sizes[best] + volume
        if not has_moved:
            break
    for group in range(len(sizes)):
        cuts[group] = max(1 - cohesion(inners[group], sizes[group], handful), 0.0)
