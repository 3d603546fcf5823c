"""What all sections share: the standard fit, the clock, the quality measures and the verdicts."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from bench.workloads import Matrix, is_toy, load, scaled
from fastsom import SOM

N_EPOCHS = 10
_JUDGED_ROWS = 20_000

Row = dict[str, object]


class Section(NamedTuple):
    """A table of the page. `measure` yields its rows, and has the method as its docstring."""

    title: str
    peers: tuple[str, ...]
    measure: Callable[[], Iterator[Row]]


SECTIONS: dict[str, Section] = {}


def section(title: str, *peers: str) -> Callable[[Callable], Callable]:
    """Register a section under its function's name. `peers` are the distributions it needs."""

    def register(measure: Callable) -> Callable:
        SECTIONS[measure.__name__] = Section(title, peers, measure)
        return measure

    return register


class Case(NamedTuple):
    """A workload and the side of a square map."""

    workload: str
    full_side: int

    @property
    def side(self) -> int:
        return scaled(self.full_side, 6)

    def load(self) -> Matrix:
        return load(self.workload)

    def som(self, **params: Any) -> SOM:
        """Return the standard map, but for `params`."""
        standard = {"grid": (self.side, self.side), "sigma": (self.side / 4, 1), "tol": 0}
        return SOM(**standard | {"n_epochs": N_EPOCHS, "random_state": 0} | params)

    def ending_at(self, last_sigmas: Sequence[float], **params: Any) -> list[SOM]:
        """Return the standard map with each of these last values of σ."""
        return [self.som(sigma=(self.side / 4, last), **params) for last in last_sigmas]

    def __str__(self) -> str:
        return f"{self.workload}, {self.side} × {self.side}"


PIXELS = Case("pixels3", 32)
SMALL_CROPS = Case("crops32", 10)
CROPS = Case("crops32", 30)
FASHION = Case("fashion50", 100)
IMAGES = Case("fashion784", 30)
WORDS = Case("words50", 50)
SENTENCES = Case("minilm384", 32), Case("minilm384", 64)
WIDER_SENTENCES = Case("minilm768", 32), Case("minilm1536", 32)
CASES = (PIXELS, SMALL_CROPS, CROPS, FASHION, IMAGES, WORDS)


class Timing(NamedTuple):
    seconds: float
    result: Any

    def __str__(self) -> str:
        for unit, size in (("s", 1), ("ms", 1e-3)):
            if self.seconds >= size:
                return f"{figure(self.seconds / size)} {unit}"
        return f"{figure(self.seconds * 1e6)} µs"


def race(
    contestants: dict[Any, Callable[[], Any]],
    warm: Collection = (),
    rounds: int = 4,
    patience: float = 12,
) -> dict[Any, Timing]:
    """Run the contestants in turn, and return each one's best time with its last result.

    All get the same number of rounds, of which none begins after `patience` seconds. Those that
    are not named as `warm` are first run once, untimed.
    """
    for name, run in contestants.items():
        if name not in warm and not is_toy():
            run()
    best: dict[Any, Timing] = {}
    deadline = time.perf_counter() + patience
    for _ in range(scaled(rounds, 1)):
        for name, run in contestants.items():
            record = best[name].seconds if name in best else math.inf
            _wait_for_quiet()
            start = time.perf_counter()
            result = run()
            best[name] = Timing(min(time.perf_counter() - start, record), result)
        if time.perf_counter() > deadline:
            break
    return best


def _wait_for_quiet() -> None:
    """Let OpenMP and BLAS threads stop spinning, or they take cores from the next contestant."""
    for _ in range(0 if is_toy() else 100):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


class Quality(NamedTuple):
    quantization: float
    topographic: float

    def is_within(self, other: "Quality") -> bool:
        return self.quantization <= other.quantization and self.topographic <= other.topographic

    def __str__(self) -> str:
        return f"{figure(self.quantization, 4)} / {self.topographic:.3f}"


def quality(X: Matrix, codebook: np.ndarray, metric: str = "euclidean") -> Quality:
    """Judge any library's square map with scikit-learn's search, on evenly spaced rows."""
    nodes = codebook.reshape(-1, X.shape[1])
    search = NearestNeighbors(n_neighbors=2, metric=metric).fit(nodes)
    distances, nearest = search.kneighbors(X[:: math.ceil(X.shape[0] / _JUDGED_ROWS)])
    steps = np.abs(np.diff(np.divmod(nearest, math.isqrt(len(nodes)))))
    return Quality(float(distances[:, 0].mean()), float((steps.max(axis=0) > 1).mean()))


def as_good_as(
    theirs: Quality, X: Matrix, *ladders: Sequence[SOM], metric: str = "euclidean"
) -> SOM:
    """Return the first map that errs no more than a peer, or else the one that comes nearest.

    Along a ladder σ rises, and with it the quantization error, so it is left once that is too high.
    """
    excess = {}
    for ladder in ladders:
        for som in ladder:
            ours = quality(X, som.fit(X).codebook_, metric)
            if ours.is_within(theirs):
                return som
            gap = ours.quantization / theirs.quantization - 1
            excess[som] = max(gap, ours.topographic - theirs.topographic)
            if gap > 0:
                break
    return min(excess, key=excess.__getitem__)


def figure(value: float, digits: int = 3) -> str:
    """Round to significant digits, without an exponent."""
    return np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")


def verdict(is_met: bool) -> str:
    """Return the word for a target's outcome."""
    return "met" if is_met else "**missed**"


def at_least(ratio: float, target: float) -> Row:
    """Return the cells for a ratio that should be high."""
    return {"ratio": f"{figure(ratio)}×", "target": f"≥ {target}×", "": verdict(ratio >= target)}


def at_most(ratio: float, target: float) -> Row:
    """Return the cells for a ratio that should be low."""
    return {"ratio": f"{figure(ratio)}×", "target": f"≤ {target}×", "": verdict(ratio <= target)}


def speed_up(
    ours: Timing, theirs: Timing, peer: str, target: float, is_as_good: bool = True
) -> Row:
    """Return the cells for two times and how much faster fastsom is. A worse result misses."""
    cells = {"fastsom": ours, peer: theirs} | at_least(theirs.seconds / ours.seconds, target)
    return cells if is_as_good else cells | {"": "**missed**: worse"}
