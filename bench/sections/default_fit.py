"""The fit that users call, and the settings that cost more."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from bench.harness import Case, Quality, Row, Timing, race, section, speed_up, verdict
from bench.workloads import CACHE, is_toy, load, scaled
from fastsom import SOM

_ROOT = Path(__file__).parents[2]
_RELEASE = "88ae3bd"  # version 0.1.0
_HALVES = {"layers": {"a": list(range(16)), "b": list(range(16, 32))}}
_FITS: list[tuple[str, int, str, dict[str, Any]]] = [
    ("crops32", 500_000, "SOM", {}),
    ("crops32", 500_000, "SOM", {"grid": [10, 10]}),
    ("crops32", 250_000, "SOM", {"grid": [30, 30]}),
    ("pixels3", 273_280, "SOM", {}),
    ("patches48", 200_000, "SOM", {}),
    ("words50", 100_000, "SOM", {}),
    ("minilm384", 67_000, "SOM", {"metric": "cosine"}),
    ("fashion784", 60_000, "SOM", {}),
    ("shortdocs", 50_000, "SOM", {"metric": "cosine"}),
    ("trigrams", 50_000, "SOM", {"metric": "cosine"}),
    *((name, 30_000, "SOM", {}) for name in ("pixels3", "crops32", "fashion50", "fashion784")),
    ("crops32", 30_000, "SOM", {"grid": [10, 10]}),
    *(
        ("crops32", n_rows, name, _HALVES if name == "LayeredSOM" else {})
        for name in ("SOMClassifier", "LayeredSOM", "GrowingSOM")
        for n_rows in (250_000, 30_000)
    ),
]


def _released_code() -> Path:
    if is_toy():
        return _ROOT
    if not (folder := CACHE / _RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", _RELEASE, "fastsom"], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


@contextmanager
def _fitter(code: Path, folder: str) -> Iterator[Callable[..., list[float]]]:
    """Yield a function that has another process, with the fastsom in `code`, time a fit."""
    command = [sys.executable, _ROOT / "bench" / "outside" / "release.py", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(code)}, **pipes) as process:

        def fit(*job: Any) -> list[float]:
            print(json.dumps(job), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield fit


@section("The default fit beside version 0.1.0")
def default_fit() -> Iterator[Row]:
    """Whole fits with the defaults, on the first rows of a workload; best of three after a warm-up.

    Version 0.1.0 reads all rows in each of 30 epochs. The two take turns, each in a process of its
    own. The errors are each map's own on all rows, and count as equal up to 0.5% and 0.015 more.
    Only 0.1.0 chooses leave-one-out for shortdocs, which trades one error for the other.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        _fitter(_ROOT, folder) as fit,
        _fitter(_released_code(), folder) as old_fit,
    ):
        for workload, n_rows, name, params in _FITS[: scaled(len(_FITS), 1)]:
            X = load(workload)[:n_rows]
            y = np.digitize(X[:, 0] * X[:, 1], [-1, 0, 1]) if name == "SOMClassifier" else None
            joblib.dump((X, y), Path(folder, "data"))
            job = "data", name, params
            runs = np.array([[fit(*job), old_fit(*job)] for _ in range(scaled(4, 2))])
            ours, theirs = (Timing(seconds, None) for seconds in runs[1:, :, 0].min(axis=0))
            errors, old = (Quality(*pair) for pair in runs[-1, :, 1:])
            setting = ", ".join(f"{key}={it}" for key, it in params.items() if key != "layers")
            cells = {
                "data": workload,
                "rows": f"{X.shape[0]:,}",
                "estimator": f"`{name}({setting})`",
            }
            cells |= speed_up(ours, theirs, "0.1.0", 4 if n_rows >= 250_000 else 2)
            limit = Quality(1.005 * old.quantization, old.topographic + 0.015)
            yield cells | {
                "errors": errors,
                "0.1.0's": old,
                "equal": verdict(errors.is_within(limit)),
            }


@section("Other neighbourhoods, and leave-one-out")
def corners() -> Iterator[Row]:
    """Ten epochs on fashion50 with automatic σ, and the multiple of the gaussian's time."""
    settings = {
        "gaussian": {},
        "bubble": {"neighborhood": "bubble"},
        "triangle": {"neighborhood": "triangle"},
        "leave-one-out": {"leave_one_out": True},
    }
    for case in Case("fashion50", 39), Case("fashion50", 122):
        X, grid = case.load(), (case.side, case.side)
        fits = {name: partial(SOM(grid, n_epochs=10, **it).fit, X) for name, it in settings.items()}
        timings = race(fits, rounds=3)
        plain = timings.pop("gaussian")
        others = {name: f"{it}, {it.seconds / plain.seconds:.1f}×" for name, it in timings.items()}
        yield {"data, map": case, "gaussian": plain} | others
