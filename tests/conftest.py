"""Test set-up that must run before NumPy is imported."""

import os

from hypothesis import HealthCheck, settings

# The matrices here are small, and idle BLAS threads spin on a busy machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from fastsom.search import plain, sketch, tiled

# Small tests are meant for the tuned paths, which would else wait for more work.
DEFAULT_PATIENCE = plain.PATIENCE
plain.PATIENCE, tiled.TREE_WORK, sketch.SETUP_SHARE = 0, 0, 100

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
