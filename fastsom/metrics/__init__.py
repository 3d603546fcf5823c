"""Quality measures of any embedding, and measures and summaries of a fitted map."""

from fastsom.metrics.embedding import continuity, neighbors_kept, trustworthiness
from fastsom.metrics.maps import (
    distortion,
    purity,
    rows_per_node,
    top_features,
    topographic_product,
)
from fastsom.metrics.resampling import stability

__all__ = [
    "continuity",
    "distortion",
    "neighbors_kept",
    "purity",
    "rows_per_node",
    "stability",
    "top_features",
    "topographic_product",
    "trustworthiness",
]
