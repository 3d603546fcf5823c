"""The estimator classes that a file may name, and the attributes that are their state."""

import importlib
import pkgutil
from collections import defaultdict
from contextlib import suppress

from fastsom.storage.archive import RefusalError

_PACKAGE = "fastsom"
_CLASSES: dict[str, dict[str, type]] = defaultdict(dict)  # by name, then by module


def class_name(cls: type) -> str:
    """Return a class's name in files. Only fastsom's own have a prefix, so no other hides them."""
    is_own = cls.__module__.partition(".")[0] == _PACKAGE
    return f"{_PACKAGE}:{cls.__name__}" if is_own else cls.__name__


def register(cls: type) -> None:
    """Let files name `cls`. A class that is defined again, as in a notebook, replaces the old."""
    _CLASSES[class_name(cls)][cls.__module__] = cls


def is_registered(cls: type) -> bool:
    """Return whether files may name `cls`."""
    return cls.__module__ in _CLASSES.get(class_name(cls), ())


def find_class(name: str) -> type:
    """Return the class of this name. The name never chooses what is imported."""
    is_own = name.startswith(f"{_PACKAGE}:")
    if is_own and name not in _CLASSES:
        _import_until_registered(name)
    if name not in _CLASSES:
        remedy = "Upgrade fastsom." if is_own else "Define or import that class first."
        raise RefusalError(f"it holds an estimator of the unknown class {name!r}. {remedy}")
    if len(_CLASSES[name]) > 1:
        modules = " and ".join(_CLASSES[name])
        raise RefusalError(f"{modules} each define a class {name!r}. Import only the saved one.")
    return next(iter(_CLASSES[name].values()))


def private_state(cls: type) -> set[str]:
    """Return the names in `_saved_private`, of `cls` and of all its bases."""
    return {name for base in cls.__mro__ for name in vars(base).get("_saved_private", ())}


def is_state(cls: type, name: str) -> bool:
    """Return whether an attribute is saved: fitted, declared, or the choice of `set_output`."""
    is_fitted = name.endswith("_") and not name.startswith("__")
    return is_fitted or name == "_sklearn_output_config" or name in private_state(cls)


def _import_until_registered(name: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        if name not in _CLASSES and not module.name.startswith("_"):
            with suppress(ImportError):  # it needs an optional dependency
                importlib.import_module(f"{_PACKAGE}.{module.name}")
