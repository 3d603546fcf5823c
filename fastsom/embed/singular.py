"""The eigenproblem of LLE.

SuperLU cannot be interrupted, so a factorisation that may take long runs this file as a script, in
a process that Ctrl-C ends. To start quickly, it imports nothing of fastsom.
"""

import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu
from threadpoolctl import threadpool_limits

_QUICK_STEPS = 5e9  # of `_banded_steps`: about half a second at worst


def least_singular_vectors(
    residual: sparse.csr_array, roots: np.ndarray, count: int, options: dict[str, Any]
) -> np.ndarray:
    """Return the `count` centred unit vectors that ``residual``, which is I - W, shortens most.

    `roots` has a row of each closed group, and `options` are those of `eigsh`.
    """
    problem = residual, roots, count, options
    return _solve(*problem) if _banded_steps(residual) <= _QUICK_STEPS else _solve_apart(problem)


def _banded_steps(matrix: sparse.csr_array) -> float:
    """Return the cost of factoring within a band, which SuperLU's ordering seldom exceeds."""
    places = np.argsort(csgraph.reverse_cuthill_mckee(abs(matrix)))
    heads, tails = (places[ends] for ends in matrix.tocoo().coords)
    np.maximum.at(widths := np.zeros_like(places), np.maximum(heads, tails), abs(heads - tails))
    return float(np.square(widths, dtype=np.float64).sum())


def _solve_apart(problem: tuple) -> np.ndarray:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command, question = [sys.executable, "-P", __file__], pickle.dumps(problem)
    child = subprocess.run(command, input=question, stdout=subprocess.PIPE, env=environment)
    if child.returncode:
        raise RuntimeError(
            f"The eigensolver's process ended with status {child.returncode}, most likely for lack "
            "of memory. Use fewer rows or neighbours, or Isomap."
        )
    if isinstance(answer := pickle.loads(child.stdout), Exception):
        raise answer
    return answer


def _solve(
    residual: sparse.csr_array, roots: np.ndarray, count: int, options: dict[str, Any]
) -> np.ndarray:
    """The factors of I - W are far sparser than those of the usual (I - W)'(I - W).

    Each closed group gives it a null vector, so it is factored with one row of each tied down.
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


def _answer() -> None:
    try:
        with threadpool_limits(1):
            answer: Any = _solve(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _answer()
