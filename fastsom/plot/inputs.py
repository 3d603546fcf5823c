"""Checks and lookups for what the plots take: maps, points, names and features."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from fastsom.grid import Grid
from fastsom.metrics.inputs import check_map, one_each

Map = Any  # any `FittedMap` with `transform`
Feature = int | str


def grid_of(som: Map) -> Grid:
    """Return the grid of a fitted map."""
    return check_map(som).grid_


def positions_of(som: Map, X: ArrayLike) -> np.ndarray:
    """Return the rows' positions as an array, whatever output the map is set to."""
    check_map(som)
    return np.asarray(som.transform(X), np.float64)


def check_points(points: ArrayLike) -> np.ndarray:
    """Return (x, y) pairs, which may be NaN."""
    xy = check_array(points, dtype=np.float64, ensure_all_finite="allow-nan", input_name="points")
    if xy.shape[1] != 2:
        raise ValueError(f"points must have the 2 columns x and y, got {xy.shape[1]}.")
    return xy


def node_values(values: Any, n_nodes: int) -> np.ndarray:
    """Return a number for each node. A series that is indexed by node may lack some."""
    nodes = np.asarray(getattr(values, "index", None))
    is_indexed = nodes.dtype.kind in "iu" and len(np.unique(nodes)) == len(nodes) > 0
    if not (is_indexed and nodes.min() >= -1 and nodes.max() < n_nodes):
        return one_each(values, n_nodes, "values", "nodes", np.float64)
    numbers = np.full(n_nodes + 1, np.nan)  # the last takes the winner -1
    numbers[nodes] = one_each(values, len(nodes), "values", "nodes", np.float64)
    return numbers[:-1]


def check_names(names: Any, n_rows: int) -> np.ndarray:
    """Return one name for each row. They are objects, since one long name would widen all."""
    return one_each(names, n_rows, "names", "rows", object)


def name_features(som: Map, feature_names: ArrayLike | None) -> list[str]:
    """Return the given names, or else the fitted ones, or else numbers."""
    n_features = som.codebook_.shape[1]
    names = getattr(som, "feature_names_in_", None) if feature_names is None else feature_names
    if names is None:
        return [f"feature {index}" for index in range(n_features)]
    return list(map(str, one_each(names, n_features, "feature_names", "features", object)))


def find_features(features: Feature | Iterable[Feature], names: list[str]) -> list[int]:
    """Return the columns of features that are given by name or by index."""
    columns = []
    for feature in [features] if isinstance(features, str | int | np.integer) else features:
        if feature in names:
            columns.append(names.index(str(feature)))
        elif isinstance(feature, Integral) and 0 <= int(feature) < len(names):
            columns.append(int(feature))
        else:
            raise ValueError(
                f"The map has no feature {feature!r}. Pass an index from 0 to {len(names) - 1}, "
                f"or a name such as {names[0]!r}."
            )
    return columns


def varied_features(codebook: np.ndarray, count: int) -> list[int]:
    """Return the `count` columns that vary most over the nodes, in their own order."""
    spreads = codebook.std(axis=0, dtype=np.float64)
    return sorted(np.argsort(-spreads, kind="stable")[:count].tolist())
