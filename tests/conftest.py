"""Test set-up that must run before NumPy is imported."""

import os

from hypothesis import HealthCheck, settings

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
