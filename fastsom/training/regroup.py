"""Making room on a map for a new kind of row.

Running means pin the earlier rows to their nodes, so a new class would win one node at the edge and
drag its neighbours off their own rows. Instead the map is briefly trained anew, with the nodes
standing in for the earlier rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.data import MemorySource
from fastsom.data.source import stack
from fastsom.search import make_searcher
from fastsom.search.lookups import count_hits, quantization_errors
from fastsom.training.codebook import Codebook
from fastsom.training.loop import train
from fastsom.training.settings import Settings

_BRIEF_RUN: dict[str, Any] = {
    "algorithm": "cmeans",
    "n_epochs": 8,
    "schedule": "exponential",
    "learning_rate": 1.0,
    "batch_size": None,
    "leave_one_out": False,
    "tol": 0,
    "n_init": 1,
    "random_state": 0,
    "rows_are_nodes": True,
}
_ROWS_PER_NODE = 4  # of the sample that stands for the chunk
_FOREIGN_ERROR = 1.4  # times the latest error, which most rows of a new kind exceed
_EXPECTED_SHARE = 0.25  # of the weight so far: more of the new kind is likely to follow
_MOST_BOOST = 10  # of the chunk's weight, so that a burst of outliers takes no more room


def regrouped_hits(
    codebook: Codebook,
    chunk: MemorySource,
    hits: np.ndarray,
    error: float,
    settings: Settings,
    last_sigma: float,
) -> np.ndarray:
    """Make room if the chunk is foreign to the map, and return where `hits` then lie."""
    n_nodes, metric, workers = len(hits), codebook.metric, chunk.workers
    picked = chunk.active[:: -(-chunk.n_active // (_ROWS_PER_NODE * n_nodes))]
    sample, nodes = chunk.take(picked), codebook.export()
    errors = quantization_errors(nodes, make_searcher(metric, sample, workers, chunk.has_gaps))
    if not np.median(errors) > _FOREIGN_ERROR * error:
        return hits

    own = chunk.total_weight
    shares = np.ones(len(picked)) if chunk.weights is None else chunk.weights[picked]
    shares = shares / shares.sum() * np.clip(_EXPECTED_SHARE * hits.sum(), own, _MOST_BOOST * own)
    rows = stack([sparse.csr_array(nodes) if sparse.issparse(sample) else nodes, sample])
    searcher = make_searcher(metric, rows, workers, chunk.has_gaps)
    both = MemorySource.around(searcher, np.append(hits, shares))

    # The nodes are smooth already, so the run ends narrower than the map's own sigma.
    last = max(0.75 * last_sigma, 1e-3)
    assert settings.grid is not None
    sigma = max(settings.grid._topology.side / 4, last), last
    run = train(both, replace(settings, sigma=sigma, init=nodes, **_BRIEF_RUN))
    codebook.values[:] = run.codebook.values
    codebook.settle()
    return count_hits(run.labels_and_hits()[0][:n_nodes], hits, n_nodes)
