"""Estimators from the JSON and arrays that `fastsom.storage.encode` makes."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.grid import Grid
from fastsom.storage.archive import Archive, RefusalError
from fastsom.storage.classes import find_class, is_state
from fastsom.storage.migrate import migrate
from fastsom.storage.unsaved import Unsaved

_GRID_MAKERS: dict[str, Any] = {
    make.__name__: make for make in (Grid, Grid.from_layout, Grid.from_graph)
}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_TWISTER_WORDS = 624
_MOST_DIAGONAL_VALUES = 2**22


class Decoder:
    """Rebuilds estimators, with the `supplied` objects in place of those that were left out."""

    def __init__(self, archive: Archive, unsaved: dict[str, dict], supplied: dict) -> None:
        _check_supplied(unsaved, supplied)
        self._array, self._version = archive.array, archive.version
        absent = {name: Unsaved(name, record["description"]) for name, record in unsaved.items()}
        self._unsaved = absent | supplied

    def estimator(self, body: dict[str, Any]) -> Any:
        """Make an estimator and check its state. Parameters that the file lacks take defaults."""
        cls = find_class(body["class"])
        accepted = inspect.signature(cls).parameters
        unknown = [name for name in body["params"] if name not in accepted]
        unknown += [name for name in body["state"] if not is_state(cls, name)]
        if unknown:
            raise RefusalError(
                f"it gives {cls.__name__} a {unknown[0]!r}, which is unknown here. Upgrade fastsom."
            )
        estimator = cls(**{name: self._value(item) for name, item in body["params"].items()})
        vars(estimator).update({name: self._value(item) for name, item in body["state"].items()})
        migrate(estimator, self._version)
        estimator._check_state()
        return estimator

    def _value(self, item: Any) -> Any:
        if isinstance(item, list):
            return [self._value(part) for part in item]
        if not isinstance(item, dict):
            return item
        [(tag, body)] = item.items()
        match tag:
            case "int":
                return int(body, 16)
            case "float":
                return float(body)
            case "bytes":
                return bytes.fromhex(body)
            case "tuple":
                return tuple(self._value(body))
            case "dict":
                return dict(self._value(body))
            case "scalar":
                return self._array(body)[()]
            case "array":
                return self._array(body)
            case "objects":
                kind, shape, items = body
                array = np.fromiter(self._value(items), object).reshape(shape)
                return array.astype("T") if kind == "T" else array
            case "sparse":
                return self._sparse(**body)
            case "grid":
                return _GRID_MAKERS[body[0]](*self._value(body[1]))
            case "random_state":
                state = self._value(body)
                random_state = np.random.RandomState(_bit_generator(state))
                random_state.set_state(state)  # it also holds a spare normal deviate
                return random_state
            case "generator":
                return np.random.Generator(_bit_generator(self._value(body)))
            case "estimator":
                return self.estimator(body)
            case "unsaved":
                return self._unsaved[body]
        raise RefusalError(f"it holds a value of the unknown kind {tag!r}. Upgrade fastsom.")

    def _sparse(self, format: str, is_matrix: bool, shape: list[int], arrays: list[int]) -> Any:
        data, *indices = map(self._array, arrays)
        packing = format if format in ("csc", "coo") else "csr"
        make = getattr(sparse, f"{packing}_{'matrix' if is_matrix else 'array'}")
        if packing == "coo":
            return make((data, tuple(indices)), shape=tuple(shape))
        matrix = make((data, *indices), shape=tuple(shape))
        matrix.check_format(full_check=True)  # SciPy's own kernels do not check bounds
        if format == "dia" and shape[1] * matrix.nnz > _MOST_DIAGONAL_VALUES:
            return matrix  # each entry could ask for a dense diagonal
        return matrix.asformat(format)


def _check_supplied(unsaved: dict[str, dict], supplied: dict[str, Any]) -> None:
    for name, value in supplied.items():
        if name not in unsaved:
            raise RefusalError(
                f"load takes only what the file had to leave out ({', '.join(unsaved) or 'nothing'}"
                f"), but got {name}. To change a parameter, call set_params after loading."
            )
        if unsaved[name]["is_needed"] and (value is None or isinstance(value, str)):
            raise RefusalError(
                f"it was fitted with {unsaved[name]['description']} as its {name}, and "
                f"{value!r} cannot take its place. Pass the original."
            )
    missing = [name for name in unsaved if unsaved[name]["is_needed"] and name not in supplied]
    if missing:
        what = " and ".join(f"{unsaved[name]['description']} as its {name}" for name in missing)
        keywords = ", ".join(f"{name}=..." for name in missing)
        raise RefusalError(
            f"it was fitted with {what}, which a file cannot hold. Use load(path, {keywords})."
        )


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy reads from these positions without checking them.
    positions = state["state"].get("pos", 0), state.get("buffer_pos", 0)
    is_in_range = all(0 <= position <= _TWISTER_WORDS for position in positions)
    if state["bit_generator"] not in _BIT_GENERATORS or not is_in_range:
        raise ValueError("a random generator's state is not valid")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator
