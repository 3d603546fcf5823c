"""The best OpenBLAS kernel for this CPU, which must be chosen before any BLAS is loaded.

faiss ships an OpenBLAS that is older than most CPUs, and that falls back to SSE3 for one that it
does not know. Environments may also hold every OpenBLAS to one kernel.
"""

import os
import platform
from pathlib import Path

from llvmlite import binding
from threadpoolctl import threadpool_info


def choose_best_kernel() -> None:
    """Set the kernel for this process and its children."""
    if platform.machine() in ("x86_64", "AMD64"):
        features = binding.get_host_cpu_features()
        if features.get("avx512f"):
            os.environ.pop("OPENBLAS_L2_SIZE", None)  # it is meant for another kernel
            os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
        elif features.get("avx2"):
            os.environ["OPENBLAS_CORETYPE"] = "Haswell"


def kernels_in_use() -> str:
    """Return the kernel that each loaded BLAS reports, with the packages that ship it."""
    owners: dict[str, set[str]] = {}
    for info in threadpool_info():
        if info["user_api"] == "blas":
            kernel = f"{info['internal_api']} {info.get('architecture', '')}".strip()
            owners.setdefault(kernel, set()).add(Path(info["filepath"]).parent.name.split(".")[0])
    return "; ".join(f"{kernel} for {', '.join(sorted(names))}" for kernel, names in owners.items())
