"""Test set-up that must run before Numba is imported."""

import hashlib
import os
from pathlib import Path

from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]

# Numba's cache does not notice a change in another file's callee, so key it by all kernels.
_kernels = b"".join(path.read_bytes() for path in sorted(ROOT.glob("fastsom/kernels/*.py")))
os.environ["NUMBA_CACHE_DIR"] = str(
    ROOT / ".numba_cache" / hashlib.sha256(_kernels).hexdigest()[:12]
)

# The matrices here are small, and idle BLAS threads spin on a busy machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
