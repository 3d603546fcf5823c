import pytest

from fastsom.search import neighbors


@pytest.fixture(autouse=True, scope="module")
def keep_sparse_rows_sparse():
    """The small matrices of these tests are so full that they would take the dense path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "_DENSE_SHARE", 2)
        yield
