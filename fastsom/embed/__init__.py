"""MDS, LLE, Isomap and t-SNE, for dense and sparse rows, and their comparison with the SOM."""

from fastsom.embed.comparison import Comparison, compare
from fastsom.embed.isomap import Isomap
from fastsom.embed.lle import LocallyLinearEmbedding
from fastsom.embed.mds import MDS
from fastsom.embed.tsne import TSNE

__all__ = ["MDS", "TSNE", "Comparison", "Isomap", "LocallyLinearEmbedding", "compare"]
