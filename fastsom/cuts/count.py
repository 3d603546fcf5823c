"""The evidence for each number of clusters."""

import numpy as np

from fastsom.cuts.graph import NodeGraph
from fastsom.parallel import Workers

_MOST_CLUSTERS = 60
_NODES_PER_CLUSTER = 5
_FEW_CLUSTERS = 4  # so many are weighed on any map
_FAINT_LEAK = 0.002
_THRIFT = 0.45  # twice the clusters need a third more evidence
_VALLEY = 0.6  # of a blob's cut; chance alone makes cuts a little cleaner than that


def score_counts(graph: NodeGraph, workers: Workers) -> dict[int, float]:
    """Return a score for each count, of which the highest is the best.

    The right count has clean clusters, while the next cut must go through one of them. One cluster
    scores 0, and the best other count scores by how much cleaner the data cuts than one blob.
    """
    n_nodes = graph.links.shape[0]
    most = min(max(n_nodes // _NODES_PER_CLUSTER, _FEW_CLUSTERS), _MOST_CLUSTERS, n_nodes)
    if most < 2:
        return {1: 0.0}
    counts = np.arange(2, most + 1)
    totals, worst = np.empty((2, len(counts)))

    def task(start: int, stop: int) -> None:
        for at in range(start, stop):
            leaks = graph.cut(counts[at]).leaks
            totals[at], worst[at] = leaks.sum(), leaks.max()

    workers.run(task, len(counts), 50 * graph.links.nnz)
    beyond = graph.cut(most + 1).leaks.sum() if most < n_nodes else totals[-1] + 1
    rises, means = np.diff(totals, append=beyond).clip(0), totals / (counts - 1)
    gaps = np.log((rises + _FAINT_LEAK) / ((means + worst) / 2 + _FAINT_LEAK))
    gaps -= np.log((counts + 1) / (counts - 1))  # the first few cuts rise steeply in any data
    gaps -= _THRIFT * np.log(counts)
    valley = np.log(max(_VALLEY * graph.blob_cut, 1e-9) / max(means.min(), 1e-12))
    return {1: 0.0} | dict(zip(counts.tolist(), (gaps - gaps.max() + valley).tolist(), strict=True))
