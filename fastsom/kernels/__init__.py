"""Numba kernels: arrays in, arrays out.

Kernels are serial, release the GIL and allocate nothing. Those that end in ``start, stop`` do
that slice of the job, so that `fastsom.parallel.Workers` can share it out.
"""
