"""The kernels that merge and move nodes, against their slow forms."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from fastsom.cuts.graph import NodeGraph, _merges
from fastsom.kernels.merging import AVERAGE, CUT, GAIN, cut_tree
from tests.cases import assert_close, normal

POINTS = normal(25, 2)
LINKS = np.exp(-cdist(POINTS, POINTS, "sqeuclidean"))


def cohesion(group, handful, unseen=0.0):
    volume = LINKS[group].sum()
    inner = LINKS[np.ix_(group, group)].sum() - unseen
    return inner / volume * (1 - np.exp(-((volume / handful) ** 2)))


def attraction(a, b, rule):
    between, first, second = LINKS[np.ix_(a, b)].sum(), LINKS[a].sum(), LINKS[b].sum()
    if rule == GAIN:
        return cohesion(a + b, 4, 0.1) - cohesion(a, 4, 0.1) - cohesion(b, 4, 0.1)
    return between * (1 / first + 1 / second) if rule == CUT else between / (first * second)


def labels_of(merges, count):
    cut_tree(merges, len(merges) + 1 - count, labels := np.empty(len(merges) + 1, np.intp))
    return labels


@pytest.mark.parametrize("rule", [CUT, AVERAGE, GAIN])
def test_each_merge_is_the_strongest(rule):
    merges, groups = _merges(LINKS.copy(), LINKS.sum(axis=1), rule, 4.0), [[it] for it in range(25)]
    while len(groups) > 1:
        a, b = max(itertools.combinations(groups, 2), key=lambda pair: attraction(*pair, rule))
        groups = sorted([it for it in groups if it not in (a, b)] + [sorted(a + b)])
        labels = labels_of(merges, len(groups))
        assert [np.flatnonzero(labels == it).tolist() for it in range(len(groups))] == groups


def test_the_gain_of_negative_squared_distances_is_wards_method():
    merges = _merges(-cdist(POINTS, POINTS, "sqeuclidean"), np.ones(25), GAIN, 0.0)
    for count in range(2, 25):
        expected = fcluster(linkage(POINTS, "ward"), count, "maxclust")
        assert adjusted_rand_score(expected, labels_of(merges, count)) == 1


@pytest.mark.parametrize("count", [2, 3, 6])
def test_no_single_move_improves_a_cut(count):
    def leaks(labels):
        handful = min(4, 0.02 * LINKS.sum())
        return [1 - cohesion(np.flatnonzero(labels == it), handful) for it in range(count)]

    chain = np.column_stack([np.zeros(24, int), np.arange(1, 25)])  # a poor tree to start from
    cut = NodeGraph(sparse.csr_array(LINKS), chain[None], 0.0).cut(count)
    assert_close(cut.leaks, leaks(cut.labels))
    for node, group in itertools.product(range(25), range(count)):
        moved = np.where(np.arange(25) == node, group, cut.labels)
        assert len(set(moved)) < count or sum(leaks(moved)) > cut.leaks.sum() - 1e-8


@pytest.mark.parametrize("merges", [[[0, 1], [0, 7]], [[2, 1], [0, 2]], [[0, 1], [0, 1]], [[0, 1]]])
def test_a_damaged_tree_is_refused(merges):
    with pytest.raises(ValueError, match="nodes"):
        NodeGraph(sparse.csr_array(np.eye(3)), np.array([merges]), 0.0).checked(3)
