"""The container: an uncompressed ZIP of one JSON manifest and numbered ``.npy`` arrays."""

import json
import math
import os
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

FORMAT_VERSION = 2
PLAIN_KINDS = "biufcSUmM"  # of the dtypes whose bytes are their values
_MANIFEST = "fastsom.json"
_FIRST_NAME_OFFSET = 30  # in any ZIP file


class RefusalError(Exception):
    """A file that may be sound, but that cannot be loaded here as asked."""


def write_archive(file: BinaryIO, content: Any, arrays: list[np.ndarray]) -> None:
    """Write JSON `content` and the arrays that it refers to by position."""
    manifest = {"version": FORMAT_VERSION, "content": content}
    with ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


class Archive:
    """An open file. It hands out each array once, so they take no more memory than it has bytes.

    Attributes
    ----------
    version : int
    content
        The JSON that was given to `write_archive`.
    """

    def __init__(self, file: BinaryIO) -> None:
        start = file.read(_FIRST_NAME_OFFSET + len(_MANIFEST))
        is_zip, first_name = b"PK\3\4".startswith(start[:4]), start[_FIRST_NAME_OFFSET:]
        if not is_zip or not _MANIFEST.encode().startswith(first_name):
            raise RefusalError(
                "it is not a fastsom file. load reads what save wrote; for .cod and .wts files, "
                "use fastsom.io.read_cod and read_wts."
            )
        size = file.seek(0, os.SEEK_END)
        self._zip = ZipFile(file)
        members = self._zip.infolist()
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError(f"its parts claim more than its {size:,} bytes")
        self._unread = {member.filename: member for member in members}
        manifest = json.loads(self._zip.read(self._take(_MANIFEST)))
        if manifest["version"] > FORMAT_VERSION:
            raise RefusalError(
                f"it has format version {manifest['version']}, and this fastsom reads up to "
                f"version {FORMAT_VERSION}. Upgrade fastsom."
            )
        self.version, self.content = manifest["version"], manifest["content"]

    def array(self, number: int) -> np.ndarray:
        """Read an array, in this machine's byte order."""
        entry = self._take(f"{number}.npy")
        with self._zip.open(entry) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"array {number} is not in version 1.0 of the .npy format")
            shape, _, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in PLAIN_KINDS or dtype.itemsize == 0:
                raise ValueError(f"array {number} has the dtype {dtype}")
            claimed, held = math.prod(shape) * dtype.itemsize, entry.file_size - member.tell()
            if claimed != held:
                raise ValueError(f"array {number} claims {claimed:,} bytes and holds {held:,}")
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)

    def _take(self, name: str) -> ZipInfo:
        if name not in self._unread:
            raise ValueError(f"{name} is missing, or is used twice")
        if self._unread[name].compress_type != ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        return self._unread.pop(name)
