"""The codebook in training, stored as the data's kernels read it best."""

import numpy as np

from fastsom.data import MemorySource, Source
from fastsom.search import Metric
from fastsom.search.csr import SparseSearcher
from fastsom.training.codebook.base import Codebook
from fastsom.training.codebook.by_feature import ByFeature
from fastsom.training.codebook.by_node import ByNode

__all__ = ["ByFeature", "Codebook", "make_codebook"]


def make_codebook(source: Source, metric: Metric, n_nodes: int, algorithm: str) -> Codebook:
    """Return room for the nodes. This is the one choice in training that depends on the source.

    Storing them by feature pays for sparse rows, but needs all rows at hand while nodes are moved.
    """
    if isinstance(source, MemorySource) and isinstance(source.searcher, SparseSearcher):
        if algorithm == "stochastic":
            return ByFeature(source.searcher, n_nodes, np.dtype(np.float64))
        if source.n_features > n_nodes:
            return ByFeature(source.searcher, n_nodes, source.dtype)
    return ByNode(source, metric, n_nodes)
