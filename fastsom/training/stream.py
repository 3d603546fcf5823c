"""Training on one chunk after another.

Each node carries the weight that it has won, and moves no further than a running mean would. That
weight must fade, or the map would keep the blur of its first, wide neighbourhoods. But it fades
only while chunks look like earlier ones, and so can stand in for them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastsom.grid import Grid
from fastsom.rows.base import count_wins
from fastsom.training.loop import Run
from fastsom.training.nodes import Nodes
from fastsom.training.plan import stream_plan
from fastsom.training.regroup import regrouped_hits

_ROWS_PER_NODE = 12  # over which an automatic schedule runs
_TELLING_ROWS_PER_NODE = 8
_N_STEPS = 30  # of an automatic schedule
_LEFT_AFTER_SCHEDULE = 0.003  # of the weight won at its start
_NOVEL_ERROR = 1.15  # a chunk whose error is this many times the last one's is unlike it
_STEADY_ROWS = 32  # the error of fewer is averaged with the last, or chance would look like novelty


@dataclass
class Stream:
    """Where training stands between chunks. ``Stream(**vars(stream))`` goes on from there."""

    progress: float
    hits: np.ndarray
    n_rows: int = 0
    error: float = math.inf  # of the latest rows, before they moved the nodes

    @classmethod
    def after_fit(cls, hits: np.ndarray, n_rows: int, history: Mapping[str, np.ndarray]) -> Self:
        """Return where a whole fit ends."""
        errors = history["quantization_error"]
        # The nodes have seen those rows, so new ones of the same kind lie further off: by a little,
        # or if the rows were few by an unknown amount.
        is_known = len(errors) and n_rows >= _TELLING_ROWS_PER_NODE * len(hits)
        error = errors[-1] * (1 + len(hits) / n_rows) if is_known else math.inf
        return cls(1.0, hits * 1.0, n_rows, float(error))

    def train(
        self,
        nodes: Nodes,
        weights: np.ndarray | None,
        params: Mapping[str, Any],
        grid: Grid,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Make one pass over the nodes' rows, and return its entry in the history."""
        rows, start = nodes.rows, nodes.values.copy(order="K")
        order = rows.placeable if weights is None else np.flatnonzero(weights).astype(np.int32)
        order = rng.permutation(order) if params["shuffle"] else order
        given = np.ones(len(rows)) if weights is None else weights
        if self.progress == 1 and len(order) >= _STEADY_ROWS and math.isfinite(self.error):
            plan = stream_plan(params, grid, self.progress, given[order], self.hits, rows.workers)
            self.hits = regrouped_hits(nodes, order, weights, self.hits, self.error, plan)
        entries, masses, likeness = [], [], None
        for part, progress in self._parts(order, params["n_epochs"], len(grid)):
            part_weights = np.zeros(len(rows))
            part_weights[part] = given[part]
            plan = stream_plan(params, grid, self.progress, given[part], self.hits, rows.workers)
            # A node that a few rows miss is not stuck. If it followed, the map would shrink.
            run = Run(nodes, part_weights, replace(plan, adjust_ratio=0), rng)
            run.run_epoch()
            entries.append({name: float(values[0]) for name, values in run.history.items()})
            masses.append(part_weights.sum())

            error = entries[-1]["quantization_error"]
            if len(part) < _STEADY_ROWS and math.isfinite(self.error):
                error = self.error + (error - self.error) * len(part) / _STEADY_ROWS
            if likeness is None:
                growth = error / max(self.error, 1e-300) if error > self.error else 1
                likeness = np.interp(growth, [1, _NOVEL_ERROR], [1, 0])
            kept = _LEFT_AFTER_SCHEDULE ** (progress - self.progress)
            kept = kept if progress > self.progress else self.n_rows / (self.n_rows + len(part))
            won = count_wins(nodes.winners(part)[part], part_weights[part], len(grid))
            self.hits = self.hits * kept**likeness + won
            self.progress, self.n_rows, self.error = progress, self.n_rows + len(part), error

        start -= nodes.values
        errors = [entry["quantization_error"] for entry in entries]
        shift = np.sqrt(np.einsum("ij,ij->i", start, start, dtype=np.float64)).mean()
        return entries[0] | {
            "shift": shift,
            "quantization_error": np.average(errors, weights=masses),
        }

    def _parts(
        self, order: np.ndarray, n_epochs: str | int, n_nodes: int
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the parts of a chunk that are taken in one step, and the progress after each."""
        if not isinstance(n_epochs, str):
            n_steps = max(n_epochs - 1, 1)
            yield order, min(1.0, round(self.progress * n_steps + 1) / n_steps)
            return
        horizon = _ROWS_PER_NODE * n_nodes
        while len(order):
            size = max(math.ceil(horizon / _N_STEPS), self.n_rows // 4 * (self.progress == 1))
            part, order = order[:size], order[size:]
            yield part, min(1.0, self.progress + len(part) / horizon)
