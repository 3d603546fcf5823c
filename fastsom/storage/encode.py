"""Estimators as JSON and arrays. What JSON lacks becomes an object of one key, ``{tag: body}``."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsom.grid import Grid
from fastsom.storage.archive import PLAIN_KINDS
from fastsom.storage.classes import class_name, is_registered, is_state
from fastsom.storage.unsaved import Unsaved

_EXACT_INTEGERS = 2**53  # in every JSON reader


class _Place(NamedTuple):
    """The nearest attribute or key above a value, and whether it is part of fitted state."""

    name: str
    is_state: bool


class Encoder:
    """Turns one estimator into JSON.

    Attributes
    ----------
    arrays : list of ndarray
        The arrays that the JSON refers to by position.
    unsaved : dict
        By keyword of `load`, a record of each object that was left out.
    """

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.unsaved: dict[str, dict[str, Any]] = {}
        self._keywords: dict[tuple[str, int], str] = {}  # by an object's name and identity

    def estimator(self, estimator: Any) -> dict[str, Any]:
        """Encode an estimator's class, parameters and state."""
        estimator._check_state()
        cls = type(estimator)
        params = estimator.get_params(deep=False)
        state = {name: value for name, value in vars(estimator).items() if is_state(cls, name)}
        return {
            "class": class_name(cls),
            "params": {name: self._value(params[name], _Place(name, False)) for name in params},
            "state": {name: self._value(state[name], _Place(name, True)) for name in state},
        }

    def _value(self, value: Any, place: _Place) -> Any:
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if abs(value) <= _EXACT_INTEGERS else {"int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is list:
            return self._values(value, place)
        if kind is tuple:
            return {"tuple": self._values(value, place)}
        if kind is dict:
            return {"dict": [self._item(key, item, place) for key, item in value.items()]}
        if isinstance(value, np.generic) and value.dtype.kind in PLAIN_KINDS:
            return {"scalar": self._store(np.asarray(value))}
        if kind in (np.ndarray, np.memmap) and value.dtype.kind in PLAIN_KINDS:
            return {"array": self._store(value)}
        if kind is np.ndarray and value.dtype.kind in "OT":
            return {"objects": [value.dtype.kind, value.shape, self._values(value.flat, place)]}
        if sparse.issparse(value):
            return {"sparse": self._sparse(value)}
        if kind is Grid:
            make, arguments = value.__reduce__()
            return {"grid": [make.__name__, self._values(arguments, place)]}
        if kind is np.random.RandomState:
            return {"random_state": self._value(value.get_state(legacy=False), place)}
        if kind is np.random.Generator:
            return {"generator": self._value(value.bit_generator.state, place)}
        if is_registered(kind):
            return {"estimator": self.estimator(value)}
        if not place.is_state and (plain := _plain_form(value)) is not None:
            return self._value(plain, place)
        return {"unsaved": self._leave_out(value, place)}

    def _values(self, values: Iterable, place: _Place) -> list:
        return [self._value(value, place) for value in values]

    def _item(self, key: Any, value: Any, place: _Place) -> list:
        is_name = isinstance(key, str) and key.isidentifier()
        inner = place._replace(name=key) if is_name else place
        return [self._value(key, place), self._value(value, inner)]

    def _store(self, array: np.ndarray) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _sparse(self, matrix: Any) -> dict[str, Any]:
        packed = matrix if matrix.format in ("csr", "csc", "coo") else matrix.tocsr()
        indices = packed.coords if packed.format == "coo" else (packed.indices, packed.indptr)
        return {
            "format": matrix.format,
            "is_matrix": sparse.isspmatrix(matrix),
            "shape": [int(size) for size in matrix.shape],
            "arrays": [self._store(array) for array in (packed.data, *indices)],
        }

    def _leave_out(self, value: Any, place: _Place) -> str:
        """Record an object for the user to give back, and return its keyword."""
        name = place.name.strip("_")  # a fitted `_metric` is the parameter `metric`
        if (name, id(value)) not in self._keywords:
            if place.is_state and not callable(value):
                raise TypeError(
                    f"{place.name} holds {_describe(value)}, which a file cannot hold without "
                    "pickle. Use numbers, strings or arrays in its place."
                )
            keyword, count = name, 1
            while keyword in self.unsaved:
                count += 1
                keyword = f"{name}_{count}"
            self._keywords[name, id(value)] = keyword
            self.unsaved[keyword] = {"description": _describe(value), "is_needed": False}
        keyword = self._keywords[name, id(value)]
        self.unsaved[keyword]["is_needed"] |= place.is_state
        return keyword


def _plain_form(value: Any) -> Any:
    """Return what a parameter such as a frame or a named tuple stands for, or None."""
    if callable(value) or np.ma.isMaskedArray(value):
        return None
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array if array.dtype.kind in PLAIN_KINDS + "O" else None
    if isinstance(value, tuple | list | range):
        return tuple(value)
    return dict(value) if isinstance(value, dict) else None


def _describe(value: Any) -> str:
    if isinstance(value, Unsaved):
        return value.description
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return f"an object of class {type(value).__name__}"
