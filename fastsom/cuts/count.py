"""The evidence for each number of clusters."""

import numpy as np

from fastsom.cuts.graph import NodeGraph

_MOST_CLUSTERS = 60
_NODES_PER_CLUSTER = 5
_FEW_CLUSTERS = 4  # so many are weighed on any map
_LOOKAHEAD = 2
_FAINT_LEAK = 0.004
_EARLY_RISE = 1.5  # the first few cuts rise steeply in any data
_THRIFT = 0.45  # twice the clusters need a third more evidence
_VALLEY = 0.6  # of a blob's cut; chance alone makes cuts a little cleaner than that


def score_counts(graph: NodeGraph) -> dict[int, float]:
    """Return a score for each count, of which the highest is the best.

    The right count has clean clusters, while the next cuts must go through them. One cluster
    scores 0, and the best other count scores by how much cleaner the data cuts than one blob.
    """
    n_nodes = graph.links.shape[0]
    most = min(max(n_nodes // _NODES_PER_CLUSTER, _FEW_CLUSTERS), _MOST_CLUSTERS, n_nodes)
    if most < 2:
        return {1: 0.0}
    counts = np.arange(2, most + 1)
    cuts = [graph.cut(count).leaks for count in range(2, min(most + _LOOKAHEAD, n_nodes) + 1)]
    totals, worst = np.array([(leaks.sum(), leaks.max()) for leaks in cuts]).T
    later = np.append(totals, totals[-1] + 1 + np.arange(_LOOKAHEAD))  # a node cannot be cut
    totals, worst, later = totals[: most - 1], worst[: most - 1], later[counts - 2 + _LOOKAHEAD]
    rises = (later - totals).clip(0) / _LOOKAHEAD
    gaps = np.log((rises + _FAINT_LEAK) / (worst + _FAINT_LEAK)) - _THRIFT * np.log(counts)
    gaps -= _EARLY_RISE * np.log((counts + 1) / (counts - 1))
    cleanest = np.min(totals / (counts - 1))
    valley = np.log(max(_VALLEY * graph.blob_cut, 1e-9) / max(cleanest, 1e-12))
    return {1: 0.0} | dict(zip(counts.tolist(), (gaps - gaps.max() + valley).tolist(), strict=True))
