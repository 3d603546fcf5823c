"""The nearest nodes of rows, exactly."""

from fastsom.search.rows import METRICS, Rows, prepare_nodes

__all__ = ["METRICS", "Rows", "prepare_nodes"]
