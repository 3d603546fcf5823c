"""Average linkage of nodes that stand for rows."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastsom.parallel import serial_blas

_MOST_AUTO_CLUSTERS = 30
_MOST_LINKED_NODES = 10_000  # their distances take 800 MB
_LOPSIDED = 0.8  # of all rows in one group
_STRAY = 0.25  # of an even share of the rows
_HANDFUL_ROWS, _HANDFUL_SHARE = 20, 0.005  # outliers, however far apart they lie
_SOME_STRUCTURE, _STRONG_STRUCTURE = 0.25, 0.7  # Kaufman and Rousseeuw's marks for a silhouette


def check_linkage_size(n_nodes: int) -> None:
    """Refuse more nodes than average linkage has room for."""
    if n_nodes > _MOST_LINKED_NODES:
        raise ValueError(
            f"Average linkage of {n_nodes:,} nodes is past the limit of {_MOST_LINKED_NODES:,}. "
            "Use a smaller grid, or a clusterer such as KMeans."
        )


def link(
    distances: np.ndarray, hits: np.ndarray, count: int | None, links: sparse.csr_array | None
) -> np.ndarray:
    """Return `count` groups, or as many as give the best silhouette. `distances` is overwritten."""
    from sklearn.cluster import linkage_tree  # slow to import

    # A metric's undefined distances are infinite, which linkage refuses.
    np.minimum(distances, 2 * distances[np.isfinite(distances)].max(initial=1e-300), out=distances)
    tree = linkage_tree(distances, connectivity=links, linkage="average", affinity="precomputed")
    # Rows on one node are taken to lie as far apart as that node from its nearest neighbour.
    np.fill_diagonal(distances, np.inf)
    np.fill_diagonal(distances, distances.min(axis=1))

    def rating(groups: np.ndarray) -> float:
        return silhouette(distances, hits, groups)

    def is_lopsided(groups: np.ndarray) -> bool:
        return np.bincount(groups, hits).max() > _LOPSIDED * hits.sum()

    def groups_of(count: int) -> np.ndarray:
        """Cut the tree, but look further down if that only sets outliers apart."""
        plain = _cut(tree[0], count)
        is_suspect = count > 1 and links is None and is_lopsided(plain)
        rest = hits.sum() - np.bincount(plain, hits).max()
        is_handful = rest < min(_HANDFUL_ROWS, _HANDFUL_SHARE * hits.sum())
        if not is_suspect or (rating(plain) > _STRONG_STRUCTURE and not is_handful):
            return plain
        deeper = _cut_past_strays(tree[0], distances, hits, count)
        return plain if deeper is None or rating(deeper) < _SOME_STRUCTURE else deeper

    with serial_blas():
        if count is not None:
            return groups_of(count)
        cuts = [groups_of(count) for count in range(2, min(len(hits), _MOST_AUTO_CLUSTERS) + 1)]
        # Outliers alone have a fine silhouette, but no cut needs them if the first did not.
        return max((it for it in cuts if is_lopsided(cuts[0]) or not is_lopsided(it)), key=rating)


def _cut(merges: np.ndarray, count: int) -> np.ndarray:
    """Return the groups of leaves that are left before the last ``count - 1`` merges."""
    n_leaves = len(merges) + 1
    children = merges[: n_leaves - count].ravel()
    parents = n_leaves + np.arange(len(children)) // 2
    forest = sparse.coo_array((np.ones(len(children)), (children, parents)), (2 * n_leaves,) * 2)
    return connected_components(forest, directed=False)[1][:n_leaves]


def _cut_past_strays(
    merges: np.ndarray, distances: np.ndarray, hits: np.ndarray, count: int
) -> np.ndarray | None:
    """Return the first cut with `count` sizeable groups, each other node joining the nearest."""
    masses, least = list(hits), _STRAY * hits.sum() / count
    for first, second in merges:
        masses.append(masses[first] + masses[second])
    is_sizeable = np.array(masses) >= least
    changes = is_sizeable[merges].sum(axis=1) - is_sizeable[len(hits) :]  # when a merge is undone
    (depths,) = np.nonzero(1 + np.cumsum(changes[::-1]) == count)
    if len(depths) == 0:
        return None
    groups = _cut(merges, depths[0] + 2)
    is_member = groups[:, None] == np.flatnonzero(np.bincount(groups, hits) >= least)
    nearest = _mean_distances(distances, hits, is_member).argmin(axis=1)
    return np.where(is_member.any(axis=1), is_member.argmax(axis=1), nearest)


def _mean_distances(distances: np.ndarray, hits: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    masses = is_member * hits[:, None]
    return distances @ (masses / masses.sum(axis=0))


def silhouette(distances: np.ndarray, hits: np.ndarray, groups: np.ndarray) -> float:
    """Return the mean silhouette of rows that lie at their nodes, `hits` of them at each."""
    is_member = groups[:, None] == np.unique(groups)
    means = _mean_distances(distances, hits, is_member)
    own, other = means[is_member], np.where(is_member, np.inf, means).min(axis=1)
    return float(np.average((other - own) / np.maximum(own, other).clip(1e-300), weights=hits))
