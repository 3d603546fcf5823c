"""Training on one chunk after another.

Each node carries the weight that it has won, and moves no further than a running mean would. That
weight must fade, or the map would keep the blur of its first, wide neighbourhoods. But it fades
only while chunks look like earlier ones, and so can stand in for them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from fastsom.data import MemorySource
from fastsom.parallel import Workers
from fastsom.search.lookups import count_hits
from fastsom.training.codebook import Codebook, make_codebook
from fastsom.training.loop import RULES, begin, summarize
from fastsom.training.plan import Plan, stream_plan
from fastsom.training.regroup import regrouped_hits
from fastsom.training.run import Run
from fastsom.training.settings import Settings

_LEAST_NODES = 100  # of an automatic grid: a first chunk does not say how many follow
_ROWS_PER_NODE = 12  # over which an automatic schedule runs
_TELLING_ROWS_PER_NODE = 8
_N_STEPS = 30  # of an automatic schedule
_LEFT_AFTER_SCHEDULE = 0.003  # of the weight won at its start
_NOVEL_ERROR = 1.15  # a chunk whose error is this many times the last one's is unlike it
_STEADY_ROWS = 32  # the error of fewer is averaged with the last, or chance would look like novelty


class Chunk(NamedTuple):
    """Rows that are ready to train on, the map that they move, and its settled settings."""

    source: MemorySource
    codebook: Codebook
    settings: Settings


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
        # New rows lie a little further from the nodes than the training rows did. If those were
        # few, there is no telling how much.
        is_known = len(errors) and n_rows >= _TELLING_ROWS_PER_NODE * len(hits)
        error = errors[-1] * (1 + len(hits) / n_rows) if is_known else math.inf
        return cls(1.0, hits * 1.0, n_rows, float(error))

    def train(
        self, chunk: MemorySource, codebook: Codebook, settings: Settings, rng: np.random.Generator
    ) -> dict[str, float]:
        """Make one pass over a chunk, and return its entry in the history."""
        start, n_nodes = codebook.values.copy(order="K"), len(self.hits)
        order = rng.permutation(chunk.active) if settings.shuffle else chunk.active
        given = np.ones(len(chunk)) if chunk.weights is None else chunk.weights
        if self.progress == 1 and len(order) >= _STEADY_ROWS and math.isfinite(self.error):
            sigma = stream_plan(settings, 1, given[order]).sigmas[0, 0]
            self.hits = regrouped_hits(codebook, chunk, self.hits, self.error, settings, sigma)
        entries, masses, likeness = [], [], None
        for part, progress in self._parts(order, settings.n_epochs, n_nodes):
            part_weights = np.zeros(len(chunk))
            part_weights[part] = given[part]
            plan = self._held_back(stream_plan(settings, self.progress, given[part]), chunk.workers)
            run = Run(MemorySource.around(chunk.searcher, part_weights), codebook, plan, rng)
            run.end_epoch(next(RULES[plan.algorithm](run)))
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
            won = count_hits(codebook.bmu_finder()(chunk.searcher, part), given[part], n_nodes)
            self.hits = self.hits * kept**likeness + won
            self.progress, self.n_rows, self.error = progress, self.n_rows + len(part), error

        start -= codebook.values
        errors = [entry["quantization_error"] for entry in entries]
        shift = np.sqrt(np.einsum("ij,ij->i", start, start, dtype=np.float64)).mean()
        return entries[0] | {
            "shift": shift,
            "quantization_error": np.average(errors, weights=masses),
        }

    def _held_back(self, plan: Plan, workers: Workers) -> Plan:
        """Return the plan with the weight that earlier chunks have put behind each node."""
        spread = plan.grid._topology.spreader(plan.neighborhood, plan.sigmas[0, 0], with_self=True)
        inertia = spread(self.hits[:, None].copy(), workers).ravel()
        # A node that a few rows miss is not stuck. If it followed, the map would shrink.
        return replace(plan, inertia=inertia, adjust_ratio=0)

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


def begin_stream(chunk: MemorySource, settings: Settings, rng: np.random.Generator) -> Chunk:
    """Settle the grid and the metric from a first chunk, and lay out the initial codebook."""
    data, settings = summarize(chunk, settings)
    run = begin(data, replace(settings, n_epochs=0, tol=0), rng, _LEAST_NODES)
    settled = replace(settings, grid=run.plan.grid)
    return Chunk(cast(MemorySource, run.source), run.codebook, settled)


def resume_stream(chunk: MemorySource, settings: Settings, nodes: np.ndarray) -> Chunk:
    """Go on from checked `nodes`, under settings that have the map's grid and metric."""
    source = cast(MemorySource, summarize(chunk, settings)[0].source)
    codebook = make_codebook(source, settings.metric, len(nodes), settings.algorithm)
    codebook.values[:] = nodes
    codebook.settle()
    return Chunk(source, codebook, settings)
