"""The graph of a map's nodes, and its cuts."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import entr

from fastsom.cuts.sharing import shared_rows
from fastsom.kernels.merging import (
    AVERAGE,
    CUT,
    GAIN,
    UNSEEN_LINK,
    Groups,
    cut_tree,
    merge_all,
    refine,
)
from fastsom.kernels.sparse import Csr
from fastsom.parallel import Workers, serial_blas
from fastsom.search import Metric, Searcher, make_searcher

MOST_NODES = 10_000  # each of a few tables of all their pairs takes 800 MB
_FAINT_LINK = 1e-4  # of a row; it orders the merges of parts that share none
_SOME_LINK = 0.02  # of a row
_HANDFUL_ROWS, _HANDFUL_SHARE = 4, 0.02  # fewer rows than both are outliers, not a cluster
_NO_CUT = 1e-3  # below this, one cut is as clean as another
_LEAST_EVENNESS = 0.1
_POWER_STEPS = 30

Repair = Callable[[np.ndarray], np.ndarray]


class Cut(NamedTuple):
    """Each node's group, and the share of each group's links that leave it."""

    labels: np.ndarray
    leaks: np.ndarray


class NodeGraph(NamedTuple):
    """The nodes that win rows, linked by the rows that they share."""

    links: sparse.csr_array
    trees: np.ndarray  # (n_rules, n_nodes - 1, 2): several orders in which to merge them all
    blob_cut: float  # the least cut in two that a single convex blob of this extent would have

    @classmethod
    def of(cls, rows: Searcher, weights: np.ndarray, nodes: np.ndarray) -> tuple[Self, np.ndarray]:
        """Link `nodes`, each of which wins some of the weighted rows, and say which are kept.

        Islands of a handful of rows are left out, or together they would make a spotless cluster.
        """
        check_graph_size(len(nodes))
        links = shared_rows(rows, weights, nodes)
        volumes, islands = links.sum(axis=1), connected_components(links > _SOME_LINK)[1]
        sizes = np.bincount(islands, volumes)
        is_kept = sizes[islands] > min(1.1 * _handful(volumes), sizes.max() / 2)
        links, nodes = links[is_kept][:, is_kept], nodes[is_kept]
        links.sort_indices()
        volumes = links.sum(axis=1)
        with serial_blas():
            squared = _squared_distances(nodes, rows.metric, rows.workers)
            blob_cut = _blob_cut(links, squared)
        faint = np.sqrt(squared)
        faint = _FAINT_LINK * np.exp(faint * (-3 / (faint.mean() or 1)), out=faint)
        trees = []
        for rule in CUT, AVERAGE, GAIN:
            table = links + faint
            trees.append(_merges(table, table.sum(axis=1), rule, _handful(volumes)))
        # With these links, the greatest gain is the least loss of variance: Ward's method.
        trees.append(_merges(squared * -volumes * volumes[:, None], volumes, GAIN, 0.0))
        return cls(links, np.array(trees), blob_cut), is_kept

    def cut(self, count: int, repair: Repair | None = None) -> Cut:
        """Return the best of the trees' cuts into `count` groups, each refined and repaired.

        Groups of even size count for a little, or the cleanest cuts of wide data would only clip
        tight little knots off one giant group.
        """
        volumes = self.links.sum(axis=1)
        cuts = []
        for merges in self.trees:
            cut_tree(merges, len(volumes) - count, labels := np.empty(len(volumes), np.intp))
            cut = self._measure(labels, volumes, may_move=True)
            cuts.append(cut if repair is None else self._measure(repair(labels), volumes, False))
        sizes = np.array([np.bincount(it.labels, volumes) for it in cuts])
        unseen = UNSEEN_LINK * _handful(volumes)
        totals = [it.leaks.sum() + _NO_CUT for it in cuts] + (unseen / sizes).sum(axis=1)
        costs = totals / np.sqrt(entr(sizes / volumes.sum()).sum(axis=1).clip(_LEAST_EVENNESS))
        return cuts[np.argmax(costs <= costs.min() * (1 + 1e-6))]

    def checked(self, n_nodes: int) -> Self:
        """Return it, or raise ValueError unless the kernels can read it."""
        links, trees = sparse.csr_array(self.links, dtype=np.float64), np.asarray(self.trees)
        links.check_format()
        if links.shape != (n_nodes, n_nodes) or trees.shape[1:] != (n_nodes - 1, 2):
            raise ValueError("The graph of the nodes does not match the map.")
        kept, gone = trees[..., 0], trees[..., 1]
        absorbs_each = (np.sort(gone) == np.arange(1, n_nodes)).all()
        if not absorbs_each or not ((kept >= 0) & (kept < gone)).all():
            raise ValueError("The merges of the nodes do not form a tree.")
        return self._replace(links=links, trees=np.ascontiguousarray(trees, np.intp))

    def _measure(self, labels: np.ndarray, volumes: np.ndarray, may_move: bool) -> Cut:
        links = Csr(self.links.indptr, self.links.indices, self.links.data)
        leaks, *scratch = np.zeros((4, labels.max() + 1))
        refine(links, volumes, _handful(volumes), may_move, labels, Groups(*scratch), leaks)
        return Cut(labels, leaks)


def check_graph_size(n_nodes: int) -> None:
    """Refuse more nodes than there is room for."""
    if n_nodes > MOST_NODES:
        raise ValueError(
            f"A graph of {n_nodes:,} nodes is past the limit of {MOST_NODES:,}. "
            "Use a smaller grid, or a clusterer such as KMeans."
        )


def _handful(volumes: np.ndarray) -> float:
    return float(min(_HANDFUL_ROWS, _HANDFUL_SHARE * volumes.sum()))


def _merges(links: np.ndarray, volumes: np.ndarray, rule: int, handful: float) -> np.ndarray:
    n_nodes = len(links)
    merges, scratch = np.empty((n_nodes - 1, 2), np.intp), np.empty((2, n_nodes))
    links, partners = np.ascontiguousarray(links), np.empty(n_nodes, np.intp)
    merge_all(links, volumes.copy(), rule, handful, scratch, partners, merges)
    return merges


def _squared_distances(nodes: np.ndarray, metric: Metric, workers: Workers) -> np.ndarray:
    """Return those between all nodes, in units of the greatest."""
    if metric.name == "euclidean" or metric.is_unit:  # products are far quicker for wide nodes
        centred = nodes - nodes.mean(axis=0, dtype=np.float64)
        centred /= np.abs(centred).max() or 1
        lengths = np.vecdot(centred, centred)
        squared = np.maximum(lengths[:, None] + lengths - 2 * (centred @ centred.T), 0)
    else:
        squared = make_searcher(metric, nodes, workers).all_distances(nodes) ** 2
        squared = np.fmin(squared + squared.T, 4 * squared[np.isfinite(squared)].max(initial=0))
    np.fill_diagonal(squared, 0)
    return squared / (squared.max() or 1)


def _blob_cut(links: sparse.csr_array, squared: np.ndarray) -> float:
    """Return the normalised cut across the longest axis, were the rows spread evenly along it."""
    shares = links.sum(axis=1) / links.sum()
    places = squared[np.argmax(squared @ shares)]
    for _ in range(_POWER_STEPS):  # classical scaling, of one axis
        places = squared @ (shares * (shares @ places - places))
        places -= shares @ places
        places /= np.sqrt(shares @ places**2) or 1
    pairs = links.tocoo()
    mean_step = pairs.data @ np.abs(places[pairs.row] - places[pairs.col]) / links.sum()
    # Rows that all sit on their nodes take no steps, but those of a blob would.
    return max(float(2 * mean_step / np.sqrt(12)), 1 / len(shares))
