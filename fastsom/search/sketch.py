"""Sketches of wide rows, and the choice of their axes and rank.

Neighbouring nodes are alike, so a codebook lies near far fewer axes than its rows do. A sketch's
score is off by the product of a row's rest and a node's rest, so axes that leave the nodes short
rests give tight bounds, however noisy the rows are.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fastsom.kernels.layout import TILE, Packing
from fastsom.parallel import Workers, serial_blas
from fastsom.search.frame import ROUNDOFF, Frame, scoring_slack, spaced_rows

_SLAB = 64  # the most features that are projected at once
_LEAST_WIDTH = 72  # narrower rows are scored in less time than a sketch's close calls take
_RANKS = TILE * np.array([1, 2, 3, 4, 6, 8, 11, 14, 18, 22, 27, 33, 40, 50, 64, 85])
_CHUNK_NODES = 256
_PROBE_ROWS, _PROBE_NODES = 40, 512

# Costs are in float32 multiply-adds of the scoring kernel.
_SCORE_COST = 0.4  # of a coordinate against a node, of which some are coarse and some skipped
_MEASURE_COST = 11  # of a feature of a node that is measured in full
_MEASURE_FEATURES = 400  # that cost as much as picking out and ranking such a node
_SETUP_COST = 12  # of a feature of an axis against a node, in finding the axes
SETUP_SHARE = 0.15  # of a search without a sketch, which finding the axes may take


@dataclass
class LastAxes:
    """The axes from the last search, as columns, and how many of them it used."""

    axes: np.ndarray | None = None
    rank: int = 0


class Sketch:
    """Points with a coordinate along each of some orthonormal `axes`, then the rest's length.

    Distances between sketches are lower bounds of those between the rows.
    """

    has_rest = True

    def __init__(self, frame: Frame, axes: np.ndarray, workers: Workers) -> None:
        self._frame, self._axes, self._workers = frame, axes, workers
        width, rank = axes.shape
        n_slabs = -(-width // _SLAB)
        size = -(-width // n_slabs)
        padded = np.zeros((n_slabs * size, rank), np.float32)
        padded[:width] = axes
        self._tiles = padded.reshape(n_slabs, size, -1, TILE).swapaxes(1, 2).copy()

        # The leading coordinates are off by at most `drift` times the point's length.
        n_terms = size + n_slabs + 4
        drift = n_terms * ROUNDOFF * math.sqrt(rank)
        # The rest comes from a difference of squares, and is lengthened to cover its error.
        self._padding = drift * (2 + drift) + (n_terms + rank + 16) * ROUNDOFF
        self._slack = scoring_slack(rank + 1) + n_terms * ROUNDOFF  # of the row's norm

    def pack(self, rows: np.ndarray) -> Packing:
        """Describe `rows` for the search kernel, which sketches them as it goes."""
        plain = self._frame.pack(rows)
        return plain._replace(slack=self._slack, axes=self._tiles, padding=self._padding)

    def points(self, nodes: np.ndarray) -> np.ndarray:
        """Return the sketches of nodes. Their short rests would drown in float32's padding."""
        width, rank = self._axes.shape
        out, padding = np.empty((len(nodes), rank + 1), np.float32), width * rank * 2.0**-50

        def task(part: slice) -> None:
            points = self._frame.points(nodes[part]).astype(np.float64)
            out[part, :rank] = lead = points @ self._axes
            out[part, rank] = np.sqrt(
                np.vecdot(points, points) * (1 + padding) - np.vecdot(lead, lead)
            )

        with serial_blas():
            self._workers.in_blocks(task, len(nodes), _CHUNK_NODES, width * (1 + 0.03 * rank))
        return out


def choose_axes(
    frame: Frame, X: np.ndarray, n_rows: int, codebook: np.ndarray, k: int, last: LastAxes
) -> np.ndarray | None:
    """Return the axes with which `n_rows` of `X` are searched quickest, or None for no sketch."""
    n_nodes, width = codebook.shape
    if width < _LEAST_WIDTH or len(ranks := _ranks_to_try(n_rows, n_nodes, width, last.rank)) == 0:
        return None
    # Evenly spaced nodes could all lie in a few columns of the grid.
    nodes = frame.points(codebook[np.random.default_rng(0).permutation(n_nodes)[:_PROBE_NODES]])
    rows = frame.points(spaced_rows(X, _PROBE_ROWS))
    with serial_blas(), np.errstate(all="ignore"):
        last.axes = axes = _leading_axes(nodes, ranks[-1], last.axes)
        n_rivals = _count_rivals(rows, nodes, axes.astype(np.float32), ranks, k)
    measuring = _MEASURE_COST * (width + _MEASURE_FEATURES) * n_rivals * n_nodes / len(nodes)
    shares = _scoring_shares(ranks, n_nodes, width) + measuring / (_SCORE_COST * codebook.size)
    last.rank = rank = int(ranks[shares.argmin()]) if shares.min() < 1 else 0
    return axes[:, :rank] if rank else None


def _scoring_shares(ranks: np.ndarray, n_nodes: int, width: int) -> np.ndarray:
    """Return the cost of making and scoring sketches, as a share of scoring all features."""
    return ranks / (_SCORE_COST * n_nodes) + ranks / width


def _ranks_to_try(n_rows: int, n_nodes: int, width: int, last_rank: int) -> np.ndarray:
    """Return the ranks near the last one that could pay, and whose axes are quick to find."""
    n_probed = min(n_nodes, _PROBE_NODES)
    most = min(SETUP_SHARE * n_rows * _SCORE_COST * n_nodes / (_SETUP_COST * n_probed), n_probed)
    most = min(most, 1.35 * last_rank + 4 * TILE) if last_rank else most
    ranks = _RANKS[_scoring_shares(_RANKS, n_nodes, width) < 0.8]
    return ranks[(ranks >= min(0.7 * last_rank, most / 2)) & (ranks <= most)]


def _leading_axes(points: np.ndarray, rank: int, known: np.ndarray | None) -> np.ndarray:
    """Return nearly the principal axes, by subspace iteration from any that are `known`."""
    lengths = np.sqrt(np.vecdot(points, points))[:, None]
    points = points * (1 / np.maximum(lengths, np.median(lengths) + 1e-30))  # no outlier leads
    axes = np.empty((points.shape[1], 0)) if known is None else known[:, :rank]
    fresh = np.random.default_rng(0).random((len(axes), rank - axes.shape[1])) - 0.5
    axes = np.hstack([axes, fresh])
    for _ in range(2 if known is None else 1):
        product = points.T @ (points @ axes.astype(np.float32))
        axes = linalg.qr(product.astype(np.float64), mode="economic", check_finite=False)[0]
    return axes


def _count_rivals(
    rows: np.ndarray, nodes: np.ndarray, axes: np.ndarray, ranks: np.ndarray, k: int
) -> np.ndarray:
    """Return for each rank how many nodes a row's sketch cannot tell from its `k` nearest."""
    x, c = rows @ axes, nodes @ axes
    x_rests, c_rests = (
        np.sqrt((np.vecdot(a, a)[:, None] - np.cumsum(b * b, axis=1)[:, ranks - 1]).clip(0))
        for a, b in ((rows, x), (nodes, c))
    )
    lead = np.tile(np.vecdot(nodes, nodes) / -2, (len(rows), 1))
    k, counts = min(k, len(nodes)), np.empty(len(ranks))
    least = np.partition(lead + rows @ nodes.T, -k)[:, -k, None]
    for at, part in enumerate(map(slice, [0, *ranks], ranks)):
        lead += x[:, part] @ c[:, part].T
        counts[at] = np.count_nonzero(lead + np.outer(x_rests[:, at], c_rests[:, at]) >= least)
    return np.maximum(counts / len(rows) - k, 0)
