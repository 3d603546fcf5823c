"""Compiled kernels on disk.

Numba's own cache is keyed by a kernel's file alone, so after an upgrade it would still run the old
form of whatever the kernel inlines from other files. It also trusts the bytes that it reads.
"""

import pickle
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import resources
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import FunctionCache

from fastsom.kernels.target import LANES

_SEAL_SIZE = sha256().digest_size


@cache
def _build_id() -> bytes:
    """Return a hash of all that goes into machine code: each kernel's source, and the compiler."""
    digest = sha256(repr([it.__version__ for it in (numba, llvmlite, np)]).encode())
    for source in sorted(resources.files(__package__).iterdir(), key=lambda it: it.name):
        if source.name.endswith(".py"):
            digest.update(source.read_bytes())
    return digest.digest()


class KernelCache(FunctionCache):
    """One file for each signature and CPU, in the folder that Numba chooses.

    A file begins with a seal: the hash of its machine code together with the build that made it.
    A stale, cut or damaged file has the wrong seal, so it is compiled again and overwritten.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Taken at import, so that it describes the code in memory even if files change later.
        self._build = _build_id() + repr(self._impl.locator.get_source_stamp()).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if the cache has no sound one."""
        context.refresh()
        code = self.read(signature, context.codegen())
        return None if code is None else self._impl.rebuild(context, pickle.loads(code))

    def read(self, signature: Any, codegen: Any) -> bytes | None:
        """Return the pickled kernel, or None if the cache has no sound one."""
        path = self._path(signature, codegen)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        seal, code = content[:_SEAL_SIZE], content[_SEAL_SIZE:]
        return code if seal == self._seal(path, code) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Keep the compiled kernel, if the disk allows it."""
        if not self._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        code, draft = serialize.dumps(self._impl.reduce(compiled)), path.with_name(uuid4().hex)
        with suppress(OSError):
            try:
                self._impl.locator.ensure_cache_path()
                draft.write_bytes(self._seal(path, code) + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = repr([*map(str, signature), codegen.magic_tuple(), LANES]).encode()
        name = f"{self._py_func.__module__}.{self._py_func.__name__}"
        python = sys.implementation.cache_tag + getattr(sys, "abiflags", "")
        return Path(self.cache_path, f"{name}.{python}.{sha256(variant).hexdigest()[:16]}.nbc")

    def _seal(self, path: Path, code: bytes) -> bytes:
        return sha256(self._build + path.name.encode() + code).digest()
