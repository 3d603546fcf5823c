"""Run each asv benchmark once at toy size, in this process: asv would start one for each."""

import inspect
import itertools
import os
import pkgutil
from importlib import import_module

import bench
from bench.workloads import TOY_VARIABLE


def main() -> None:
    """Call every benchmark as asv does, and let any failure through."""
    os.environ[TOY_VARIABLE] = "1"
    suites = [found.name for found in pkgutil.iter_modules(bench.__path__) if "suite" in found.name]
    modules = [import_module(f"bench.{name}") for name in suites]
    for _, group in (pair for it in modules for pair in inspect.getmembers(it, inspect.isclass)):
        names = [name for name in dir(group) if name.startswith(("time_", "peakmem_", "track_"))]
        cached = [group().setup_cache()] if hasattr(group, "setup_cache") else []
        for name in names:
            for params in itertools.product(*group.params):
                print(f"{group.__name__}.{name}{params}", flush=True)
                benchmark = group()
                for step in ("setup", name, "teardown"):
                    if hasattr(benchmark, step):
                        getattr(benchmark, step)(*cached, *params)


if __name__ == "__main__":
    main()
