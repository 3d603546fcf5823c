"""Times one peer in its own environment: ``python python_peers.py FOLDER PEER PARAMS``."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np


def flowsom(X: np.ndarray) -> np.ndarray:
    """Return each row's node. pyFlowSOM leaves the clustering of the nodes to its user."""
    from pyFlowSOM import map_data_to_nodes, som

    return map_data_to_nodes(som(X), X)[0]


def dbgsom(X: np.ndarray, **params: Any) -> np.ndarray:
    """Return the codebook of a grown map."""
    from dbgsom.SomVQ import SomVQ

    return SomVQ(random_state=0, **params).fit(X).weights_


if __name__ == "__main__":
    folder, peer, params = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    fit, order = {"pyFlowSOM": (flowsom, "F"), "dbgsom": (dbgsom, "C")}[peer]
    X = np.load(folder / "X.npy").astype(np.float64, order=order)
    fit(X[:200].copy(order), **params)
    times: list[float] = []
    while len(times) < 4 and sum(times) < 2:
        start = time.perf_counter()
        result = fit(X, **params)
        times.append(time.perf_counter() - start)
    np.savez(folder / "out.npz", seconds=min(times), result=result, version=version(peer))
