"""The sections of docs/benchmarks.md. `bench.compare` imports every module here, in name order."""
