"""How sigma and the learning rate run from the first step of training to the last."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

SCHEDULES: dict[str, Callable[[float, float, np.ndarray], np.ndarray]] = {
    "exponential": lambda first, last, progress: first * (last / first) ** progress,
    "linear": lambda first, last, progress: first + (last - first) * progress,
    "inverse": lambda first, last, progress: first / (1 + progress * (first / last - 1)),
}


def evaluate(
    name: str, setting: Any, schedule: str, progress: np.ndarray, most: float
) -> np.ndarray:
    """Return the values, from 0 to `most`, of a constant, a pair or a function of `progress`."""
    if callable(setting):
        values = [setting(float(share)) for share in progress]
        _check_range(name, values, most, "function must return numbers")
        return np.array(values, np.float64)
    if isinstance(setting, Real):
        _check_range(name, [setting], most, "must be a number")
        return np.full(len(progress), float(setting))
    if np.shape(setting) != (2,):
        raise ValueError(
            f"{name} must be 'auto', a number, a pair (first, last) or a function of the "
            f"progress, got {setting!r}."
        )
    _check_range(name, setting, most, "must hold numbers")
    first, last = map(float, setting)
    if schedule != "linear" and min(first, last) == 0:
        raise ValueError(
            f"{name}={setting!r} cannot start or end at 0 with schedule={schedule!r}. "
            "Use a small positive value, or schedule='linear'."
        )
    # Rounding must not take the end past a threshold, such as a bubble's radius of 1.
    values = np.clip(SCHEDULES[schedule](first, last, progress), min(first, last), max(first, last))
    return np.where(progress == 1, last, values)


def _check_range(name: str, values: Any, most: float, demand: str) -> None:
    for value in values:
        is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
        if not (is_number and np.isfinite(value) and 0 <= value <= most):
            bounds = "of 0 or more" if most == np.inf else f"from 0 to {most:g}"
            raise ValueError(f"{name} {demand} {bounds}, got {value!r}.")
