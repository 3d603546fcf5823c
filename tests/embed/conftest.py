from tests.metrics.conftest import keep_sparse_rows_sparse  # noqa: F401
