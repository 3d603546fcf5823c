"""fastsom's own file format. It lies below the estimators, and `fastsom.io` exports it."""

from fastsom.storage.files import SaveMixin, load, save

__all__ = ["SaveMixin", "load", "save"]
