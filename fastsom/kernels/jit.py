"""The compile policy of every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numba import config, njit, typeof

from fastsom.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# A counter that starts as a literal 0 would compile its callees twice.
ZERO: Any = np.intp(0)

# Without the runtime (_nrt) there is no reference counting, whose atomic updates of shared arrays
# make threads wait for each other. `fastmath` is spelled out because callees inherit it otherwise.
_COMMON = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}
_INNER = _COMMON | {"no_cpython_wrapper": True, "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: lazily, and cached on disk if a folder is writable."""
    compiled = njit(nogil=True, **_COMMON)(function)
    if not config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder is writable
            compiled._cache = KernelCache(function)
    return compiled


def is_compiled(kernel: Any, *arguments: Any) -> bool:
    """Return whether a call with arguments of these types would compile nothing."""
    if config.DISABLE_JIT:
        return True
    signature, cache = tuple(map(typeof, arguments)), kernel._cache
    if signature in kernel.overloads:
        return True
    return (
        isinstance(cache, KernelCache)
        and cache.read(signature, kernel.targetctx.codegen()) is not None
    )


def inner(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return njit(**_INNER)(function)


def inner_any_order(function: Function) -> Function:
    """Like `inner`, but sums may be reordered into SIMD lanes. NaN and infinity stay intact."""
    return njit(**_INNER | {"fastmath": {"reassoc", "contract"}})(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only C-ordered view, so that callers' flags cause no second compilation."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
