"""Benchmarks: `compare` times fastsom beside its peers, and `suite` tracks it with asv."""

from bench.blas import choose_best_kernel

choose_best_kernel()
