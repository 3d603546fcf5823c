"""Files: fastsom's own format, and the maps of SOM_PAK, ESOM Tools and Somoclu."""

from fastsom.io.esom import read_wts, write_wts
from fastsom.io.sompak import read_cod, write_cod
from fastsom.storage import SaveMixin, load, save

__all__ = ["SaveMixin", "load", "read_cod", "read_wts", "save", "write_cod", "write_wts"]
