"""Tables of distances to landmarks, and classical scaling, which turns them into positions."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from fastsom.compat import EIGSH_SEED, Interval, StrOptions
from fastsom.embed.base import in_blocks, power_of_two
from fastsom.parallel import Workers
from fastsom.search.frame import spaced_rows
from fastsom.search.neighbors import Space
from fastsom.search.pca import fix_signs

MOST_EXACT_ROWS = 10_000  # 400 MB of float32 distances
MOST_TABLE_ENTRIES = 2**31
LANDMARKS = [StrOptions({"auto"}), Interval(Integral, 2, None, closed="left"), None]
_DIRECT_ROWS = 300
# Beside a distance of this many typical ones, even float64 squares lose the other rows' layout.
REMOTE = 1e6
_WIDE_RANGE = 30  # typical distances; past this, float32 squares lose too much
_N_PIVOTS = 15
_START_LANDMARKS = 500


def choose_landmarks(count: Any, auto: int, n_samples: int, rng: Any) -> np.ndarray:
    """Return the rows that `n_landmarks` stands for, in order; `auto` of them if rows are many."""
    if count == "auto":
        count = auto if n_samples > MOST_EXACT_ROWS else None
    if count is None or count >= n_samples:
        return np.arange(n_samples)
    return np.sort(rng.choice(n_samples, count, replace=False))


def typical(distances: np.ndarray) -> float:
    """Return the median of the distances that are neither zero nor infinite, or 1 without any."""
    proper = distances[(distances > 0) & np.isfinite(distances)]
    return float(np.median(proper)) if len(proper) else 1.0


def working_dtype(distances: np.ndarray, dtype: Any) -> np.dtype:
    """Return `dtype`, or float64 if a few of `distances` would drown the others in float32."""
    return np.dtype(np.float64 if distances.max() > _WIDE_RANGE * typical(distances) else dtype)


def without_remote(space: Space, rows: np.ndarray) -> np.ndarray:
    """Return those of `rows` that are not `REMOTE` from most others, as a mistyped value is."""
    pivots = space.subset(rows[:: -(-len(rows) // _N_PIVOTS)])
    queries = space.values if len(rows) == len(space) else space.values[rows]
    table = distance_table(pivots, queries, np.float64)
    return rows[np.median(table, axis=1) <= REMOTE * typical(table)]


def empty_table(n_rows: int, n_landmarks: int, dtype: Any) -> np.ndarray:
    """Return room for distances, or refuse a table past the limit."""
    if n_rows * n_landmarks > MOST_TABLE_ENTRIES:
        raise ValueError(
            f"A table of {n_rows:,} x {n_landmarks:,} distances is past the limit of "
            f"{MOST_TABLE_ENTRIES:,}. Use a smaller n_landmarks."
        )
    return np.empty((n_rows, n_landmarks), dtype)


def distance_table(space: Space, queries: Any, dtype: Any, unit: float = 1.0) -> np.ndarray:
    """Return the distances from `queries` to all rows, as multiples of `unit`."""
    table = empty_table(queries.shape[0], len(space), dtype)
    space.in_blocks(
        queries, lambda at, block: np.divide(space.metric.report(block), unit, out=table[at])
    )
    return table


class Scaling(NamedTuple):
    """A position is ``unit * (offset + (distances / unit)**2 @ axes)``, for any row."""

    unit: float
    offset: np.ndarray
    axes: np.ndarray

    def place(self, table: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the positions of rows from their distances to the landmarks."""
        return self.unit * (self.offset + _times_squares(table, self.unit, self.axes, workers))


def classical_scaling(table: np.ndarray, n_components: int, workers: Workers) -> Scaling:
    """Fit the scaling of a symmetric table. Axes that its distances do not span are zero."""
    n_rows, unit = len(table), power_of_two(table[0].max())
    dtype = working_dtype(spaced_rows(table, _N_PIVOTS), table.dtype)

    def inner_products(vectors: np.ndarray) -> np.ndarray:
        vectors = (vectors - vectors.mean(axis=0)).astype(dtype)
        products = _times_squares(table, unit, vectors, workers)
        return (products.mean(axis=0) - products) / 2

    if not table[0].any():
        return Scaling(1.0, np.zeros(n_components), np.zeros((n_rows, n_components)))
    precision = float(np.finfo(dtype).eps)
    if n_rows <= max(_DIRECT_ROWS, 2 * n_components):
        values, vectors = np.linalg.eigh(inner_products(np.eye(n_rows)))
    else:
        operator = LinearOperator(table.shape, inner_products, dtype=np.float64)
        options = {"tol": 10 * precision, "v0": np.random.default_rng(0).uniform(-1, 1, n_rows)}
        values, vectors = eigsh(operator, n_components, which="LA", **options, **EIGSH_SEED)
    values, vectors = values[::-1][:n_components], fix_signs(vectors[:, ::-1][:, :n_components])
    roots = np.sqrt(np.where(values > 100 * precision * values[0], values, np.inf))
    axes = np.zeros((n_rows, n_components))
    axes[:, : len(roots)] = (vectors.mean(axis=0) - vectors) / roots
    means = _times_squares(table, unit, np.full(n_rows, 1 / n_rows, dtype), workers)
    return Scaling(unit, -means @ axes / 2, axes / 2)


def _times_squares(table: np.ndarray, unit: float, vectors: np.ndarray, workers: Workers) -> Any:
    """Return ``(table / unit)**2 @ vectors`` without a second table."""
    out = np.empty((len(table), *vectors.shape[1:]))

    def task(part: slice) -> None:
        block = np.multiply(table[part], 1 / unit, dtype=vectors.dtype)
        out[part] = np.dot(np.square(block, out=block), vectors)

    in_blocks(task, table.shape, 0.5, workers)
    return out


def spaced_landmarks(n_rows: int) -> np.ndarray:
    """Return evenly spaced rows, enough for the start of an iteration."""
    return np.linspace(0, n_rows - 1, min(_START_LANDMARKS, n_rows)).astype(np.intp)


def classical_layout(space: Space, n_components: int) -> np.ndarray:
    """Return positions by classical scaling on evenly spaced landmarks: a start for iterations."""
    rows = spaced_landmarks(len(space))
    landmarks, out = space.subset(without_remote(space, rows)), np.empty((len(space), n_components))
    table = distance_table(landmarks, landmarks.values, np.float64)
    scaling = classical_scaling(table, n_components, space.workers)

    def task(part: slice, squared: np.ndarray) -> None:
        out[part] = scaling.place(space.metric.report(squared), Workers(1))

    landmarks.in_blocks(space.values, task)
    return out
