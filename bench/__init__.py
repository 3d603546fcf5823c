"""Benchmarks: `compare` times fastsom beside its peers, and `suite` tracks it with asv."""
