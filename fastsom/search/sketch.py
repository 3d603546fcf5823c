"""Sketches of wide rows, and the choice between their ranks and scores in bytes.

Neighbouring nodes are alike, so a codebook lies near far fewer axes than its rows do. A sketch's
score is off by the product of a row's rest and a node's rest, so axes that leave the nodes short
rests give tight bounds, however noisy the rows are.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastsom.kernels.coarse import MOST_FEATURES
from fastsom.kernels.layout import TILE, Packing
from fastsom.kernels.target import QUAD_LANES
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
_BYTE_SHARE = 0.5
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
        self._slack = scoring_slack(rank + 1) + 5 * n_terms * ROUNDOFF  # of the row's norm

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


class Choice(NamedTuple):
    """How wide rows are scored: by a sketch along `axes`, in bytes, or else in neither way."""

    axes: np.ndarray | None = None
    in_bytes: bool = False


def choose_scores(
    frame: Frame, X: np.ndarray, n_rows: int, codebook: np.ndarray, k: int, last: LastAxes
) -> Choice:
    """Return the quickest way to search `n_rows` of `X`, from a probe of a few of them."""
    n_nodes, width = codebook.shape
    if width < _LEAST_WIDTH or len(ranks := _ranks_to_try(n_rows, n_nodes, width, last.rank)) == 0:
        return Choice()
    # Evenly spaced nodes could all lie in a few columns of the grid.
    nodes = frame.points(codebook[np.random.default_rng(0).permutation(n_nodes)[:_PROBE_NODES]])
    rows = frame.points(spaced_rows(X, _PROBE_ROWS))
    # All shares are of the cost of scoring all features in int16.
    rival_share = _MEASURE_COST * (width + _MEASURE_FEATURES) / (_SCORE_COST * nodes.size)
    with serial_blas(), np.errstate(all="ignore"):
        probe, bar = _Probe(rows, nodes, k), 1.0
        if QUAD_LANES and width <= MOST_FEATURES:
            bar = min(bar, _BYTE_SHARE + rival_share * probe.rivals_in_bytes())
        without_sketch = Choice(in_bytes=bar < 1)
        if len(ranks := ranks[_scoring_shares(ranks, n_nodes, width) < 0.8 * bar]) == 0:
            return without_sketch
        last.axes = axes = _leading_axes(nodes, ranks[-1], last.axes)
        n_rivals = probe.rivals_in_sketches(axes.astype(np.float32), ranks)
    shares = _scoring_shares(ranks, n_nodes, width) + rival_share * n_rivals
    last.rank = rank = int(ranks[shares.argmin()]) if shares.min() < bar else 0
    return Choice(axes[:, :rank]) if rank else without_sketch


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
    for dtype in (np.float32, np.float64)[known is not None :]:  # only the last round must be exact
        product = points.T @ (points @ axes.astype(np.float32))
        axes = linalg.qr(product.astype(dtype), mode="economic", check_finite=False)[0]
    return axes


class _Probe:
    """Counts a row's *rivals*: the nodes that its scores cannot tell from its `k` nearest."""

    def __init__(self, rows: np.ndarray, nodes: np.ndarray, k: int) -> None:
        self._rows, self._nodes, self._k = rows, nodes, min(k, len(nodes))
        self._offsets = np.vecdot(nodes, nodes) / -2
        self._closeness = rows @ nodes.T + self._offsets
        self._least = np.partition(self._closeness, -self._k)[:, -self._k, None]

    def rivals_in_bytes(self) -> float:
        """Return the mean count, for rounding errors of the usual size."""
        (x, x_errors), (c, c_errors) = (
            (np.sqrt(np.vecdot(it, it)), abs(it).max(axis=1) * math.sqrt(it.shape[1] / 12) / 127)
            for it in (self._rows, self._nodes)
        )
        return self._count(self._closeness + np.outer(x, c_errors) + np.outer(x_errors, c))

    def rivals_in_sketches(self, axes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return the mean count for each rank."""
        x, c = self._rows @ axes, self._nodes @ axes
        x_rests, c_rests = (
            np.sqrt((np.vecdot(a, a)[:, None] - np.cumsum(b * b, axis=1)[:, ranks - 1]).clip(0))
            for a, b in ((self._rows, x), (self._nodes, c))
        )
        lead, counts = np.tile(self._offsets, (len(x), 1)), np.empty(len(ranks))
        for at, part in enumerate(map(slice, [0, *ranks], ranks)):
            lead += x[:, part] @ c[:, part].T
            counts[at] = self._count(lead + np.outer(x_rests[:, at], c_rests[:, at]))
        return counts

    def _count(self, most_closeness: np.ndarray) -> float:
        return max(np.count_nonzero(most_closeness >= self._least) / len(self._rows) - self._k, 0)
