"""Peers that cannot share fastsom's process: R's kohonen, and packages that need other pins.

Each script in this folder takes a folder, reads its input there, times itself, and writes back.
"""

import json
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Timing
from bench.workloads import is_toy

PYTHON_VARIABLE = "FASTSOM_BENCH_PEER_PYTHON"
_HERE = Path(__file__).parent


def in_python(peer: str, X: np.ndarray, **params: Any) -> tuple[Timing, str]:
    """Return the time, the result and the version of a function of `python_peers.py`."""
    if PYTHON_VARIABLE not in os.environ:
        _refuse_unless_toy(f"Set {PYTHON_VARIABLE} to a Python that has {peer}.")
        return Timing(math.nan, None), ""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        script = [os.environ[PYTHON_VARIABLE], _HERE / "python_peers.py"]
        subprocess.run([*script, folder, peer, json.dumps(params)], check=True)
        with np.load(Path(folder, "out.npz")) as out:
            return Timing(float(out["seconds"]), out["result"]), str(out["version"])


def in_r(task: str, *arguments: object, **tables: np.ndarray) -> dict[str, np.ndarray] | None:
    """Return the tables that a task of `kohonen.R` writes, or None in a toy run without it."""
    probe = ["Rscript", "-e", "library(kohonen)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        _refuse_unless_toy("Run `apt-get install r-cran-kohonen`.")
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            np.savetxt(Path(folder, f"{name}.in"), table)
        script = ["Rscript", _HERE / "kohonen.R", task, *map(str, arguments)]
        subprocess.run(script, cwd=folder, check=True)
        return {path.stem: np.loadtxt(path) for path in Path(folder).glob("*.out")}


def _refuse_unless_toy(remedy: str) -> None:
    if not is_toy():
        raise SystemExit(f"A peer is missing. {remedy}")
