"""What the kernels need to know of the CPU that Numba compiles for."""

import os

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

LANE_COUNTS = (8, 16, 32)

_TARGET = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = _TARGET.split(",")


def _count_lanes() -> int:
    """Return the widest vector of which six sums and their operands stay in registers.

    Every width runs on every CPU, so ``FASTSOM_LANES`` can choose another one to test.
    """
    if chosen := os.environ.get("FASTSOM_LANES"):
        if chosen not in map(str, LANE_COUNTS):
            raise ValueError(f"FASTSOM_LANES must be one of {LANE_COUNTS}, got {chosen!r}.")
        return int(chosen)
    if "+avx512f" in _FEATURES:
        return 32
    if "+avx" in _FEATURES or binding.get_process_triple().startswith(("aarch", "arm64")):
        return 16
    return 8


LANES = _count_lanes()
# Whether one int16 pair product is quicker than two float32 multiply-adds.
HAS_QUICK_PAIRS = ("+avx512vnni" if "+avx512f" in _FEATURES else "+avx2") in _FEATURES
# The lanes of a register in which one instruction adds up four products of bytes, or 0.
QUAD_LANES = 16 if "+avx512vnni" in _FEATURES and LANES >= 16 else 8 * ("+avxvnni" in _FEATURES)
