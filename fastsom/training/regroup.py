"""Making room on a map for a new kind of row.

Running means pin the earlier rows to their nodes, so a new class would win one node at the edge and
drag its neighbours off their own rows. Instead the map is briefly trained anew, with the nodes
standing in for the earlier rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.rows import make_rows
from fastsom.rows.base import count_wins
from fastsom.rows.blocks import stack
from fastsom.training.loop import Run
from fastsom.training.nodes import Nodes, make_nodes
from fastsom.training.plan import Plan

_N_EPOCHS = 8
_ROWS_PER_NODE = 4  # of the sample that stands for the chunk
_FOREIGN_ERROR = 1.4  # times the latest error, which most rows of a new kind exceed
_EXPECTED_SHARE = 0.25  # of the weight so far: more of the new kind is likely to follow
_MOST_BOOST = 10  # of the chunk's weight, so that a burst of outliers takes no more room


def regrouped_hits(
    nodes: Nodes,
    chunk: np.ndarray,
    weights: np.ndarray | None,
    hits: np.ndarray,
    error: float,
    plan: Plan,
) -> np.ndarray:
    """Make room if the rows `chunk` are foreign to the map, and return where `hits` then lie."""
    rows, n_nodes = nodes.rows, len(hits)
    picked = np.sort(chunk)[:: -(-len(chunk) // (_ROWS_PER_NODE * n_nodes))]
    sample, codebook = rows.take(picked), nodes.codebook(rows.dtype)
    new = make_rows(sample, rows.metric, rows.workers, rows.has_gaps)
    if not np.median(new.distances(codebook, new.nearest(codebook, 1))) > _FOREIGN_ERROR * error:
        return hits

    own = float(len(chunk) if weights is None else weights.sum())
    shares = np.ones(len(picked)) if weights is None else weights[picked]
    shares = shares / shares.sum() * np.clip(_EXPECTED_SHARE * hits.sum(), own, _MOST_BOOST * own)
    earlier = sparse.csr_array(codebook) if sparse.issparse(sample) else codebook
    both = make_rows(stack([earlier, sample]), rows.metric, rows.workers, rows.has_gaps)
    moved = make_nodes(both, n_nodes, "cmeans")
    moved.values[:] = codebook
    moved.settle()

    # The nodes are smooth already, so the run ends narrower than the map's own sigma.
    last = max(0.75 * plan.sigmas[0, 0], 1e-3)
    sigmas = np.geomspace(max(plan.grid._topology.side / 4, last), last, _N_EPOCHS)
    schedule: dict[str, Any] = {"sigmas": sigmas[:, None], "rates": np.ones((_N_EPOCHS, 1))}
    plan = replace(plan, algorithm="cmeans", batch_size=len(both), inertia=None, **schedule)
    run = Run(moved, np.append(hits, shares), plan, np.random.default_rng(0))
    while not run.is_done:
        run.run_epoch()
    nodes.values[:] = moved.values
    nodes.settle()
    return count_wins(moved.winners()[:n_nodes], hits, n_nodes)
