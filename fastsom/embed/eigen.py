"""The eigenproblem of LLE."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu


def least_singular_vectors(
    residual: sparse.csr_array, roots: np.ndarray, count: int, options: dict[str, Any]
) -> np.ndarray:
    """Return the `count` centred unit vectors that ``residual``, which is I - W, shortens most.

    `roots` has a row of each closed group, and `options` are those of `eigsh`.
    The factors of I - W are far sparser than those of the usual (I - W)'(I - W). Each closed group
    gives it a null vector, so it is factored with one row of each tied down.
    """
    n_rows = residual.shape[0]
    ties = sparse.csr_array((np.ones(len(roots)), (roots, roots)), residual.shape)
    ordering = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.01}
    factors = splu((residual + ties).tocsc(), **ordering, options={"SymmetricMode": True})
    loads = ties[:, roots[: count + 1]].toarray()
    null = np.linalg.qr(np.column_stack([np.ones(n_rows), factors.solve(loads[:, 1:])]))[0]
    if len(roots) > count:
        return null[:, 1:]
    left_null = np.linalg.qr(factors.solve(loads, "T"))[0]

    def pseudo_inverse(vector: np.ndarray) -> np.ndarray:
        half = factors.solve(vector - null @ (null.T @ vector), "T")
        whole = factors.solve(half - left_null @ (left_null.T @ half))
        return whole - null @ (null.T @ whole)

    operator = LinearOperator(residual.shape, pseudo_inverse, dtype=np.float64)
    try:
        vectors = eigsh(operator, count + 1 - len(roots), which="LA", **options)[1]
    except ArpackNoConvergence:
        raise ValueError("The eigensolver did not converge. Raise max_iter or tol.") from None
    return np.column_stack([null[:, 1:], vectors[:, ::-1]])
