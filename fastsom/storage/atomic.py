"""Writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` once the block has ended without an error.

    As with `open`, a link is followed, an old file's permissions stay and a new file's follow
    the umask.
    """
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    if old and not target.is_file():
        raise OSError(f"{path} is a folder or a device. Give the name of a file.")
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".fastsom-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            if old.st_gid != draft.stat().st_gid:
                with suppress(PermissionError):  # only a member may hand a file to a group
                    os.chown(draft, -1, old.st_gid)
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
