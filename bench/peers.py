"""Other libraries, set up as like the standard fit as they allow.

Each function imports its peer, warms it if it is slow, and returns the call to time. That call
returns the codebook.
"""

import contextlib
import io
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from bench.harness import N_EPOCHS

Fit = Callable[[], np.ndarray]


def _warmed(fit: Callable[..., np.ndarray], X: np.ndarray, side: int) -> Fit:
    fit(X[:500], 4)
    return partial(fit, X, side)


def faiss_kmeans(X: np.ndarray, side: int) -> Fit:
    """Return faiss's k-means on all rows: by default it would take a sample."""
    import faiss

    def fit(X: np.ndarray, side: int) -> np.ndarray:
        points = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        kmeans = faiss.Kmeans(X.shape[1], side**2, niter=N_EPOCHS, **points)
        kmeans.train(X)
        return kmeans.centroids

    return _warmed(fit, X, side)


def superkmeans(X: np.ndarray, side: int) -> Fit:
    """Return SuperKMeans in float32, on all rows and without its early stop. It is not exact."""
    from superkmeans import SuperKMeans

    def fit(X: np.ndarray, side: int) -> np.ndarray:
        rows = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
        rounds = {"iters": N_EPOCHS, "early_termination": False, "hierarchical": False}
        return SuperKMeans(side**2, X.shape[1], **rows, **rounds).train(X)

    return _warmed(fit, X, side)


def faiss_search(X: np.ndarray, codebook: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Search a codebook exhaustively with faiss."""
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(codebook)
    return index.search(X, k)


def fastersom(X: np.ndarray, side: int) -> Fit:
    """Return fastersom's batch map on the CPU."""
    from fastersom import SOM

    def fit(X: np.ndarray, side: int) -> np.ndarray:
        sigmas = {"sigma_initial": side / 4, "sigma_final": 1}
        return SOM(side, side, N_EPOCHS, random_state=0, device="cpu", **sigmas).fit(X).weights_

    return _warmed(fit, X, side)


def python_som(X: np.ndarray, side: int) -> Fit:
    """Return python-som's batch map from its principal-axes start."""
    from python_som import SOM

    def decay(first: float, epoch: int, n_epochs: int) -> float:
        return first ** (1 - epoch / (n_epochs - 1))

    def fit(X: np.ndarray, side: int) -> np.ndarray:
        sigmas = {"neighborhood_radius": side / 4, "neighborhood_radius_decay": decay}
        som = SOM(side, side, X.shape[1], random_seed=0, **sigmas)
        som.weight_initialization("linear", data=X)
        som.train(X, N_EPOCHS, "batch")
        return som.get_weights()

    return _warmed(fit, X, side)


def numbasom(X: np.ndarray, side: int) -> Fit:
    """Return numbasom's online map, with as many steps as rows."""
    from numbasom import SOM

    def fit(X: np.ndarray, side: int) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):
            return SOM((side, side)).train(X, len(X))

    return _warmed(fit, X, side)


def minisom(X: np.ndarray, side: int, n_epochs: int) -> Fit:
    """Return MiniSom's online map with its defaults."""
    from minisom import MiniSom

    def fit() -> np.ndarray:
        som = MiniSom(side, side, X.shape[1], random_seed=0)
        som.train(X, n_epochs * len(X), random_order=True)
        return som.get_weights()

    return fit


def sparse_som(X: sparse.csr_matrix, side: int) -> Fit:
    """Return sparse-som's batch map."""
    from sparse_som import BSom, cooling, topology

    def fit(X: sparse.csr_matrix, side: int) -> np.ndarray:
        som = BSom(side, side, X.shape[1], topology.RECT)
        som.train(X, epochs=N_EPOCHS, r0=side / 4, rN=1, cool=cooling.EXPONENTIAL)
        return np.array(som.codebook)

    return _warmed(fit, X, side)
