"""Checks and lookups for what the plots take: maps, points, names and features."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsom.data.labels import one_each
from fastsom.grid import Grid
from fastsom.metrics.pipelines import map_of, node_features

Map = Any  # any `FittedMap` with `transform`, or a Pipeline that ends in one
Feature = int | str


def grid_of(som: Map) -> Grid:
    """Return the grid of a fitted map."""
    return map_of(som).grid_


def positions_of(som: Map, X: ArrayLike) -> np.ndarray:
    """Return the rows' positions as an array, whatever output the map is set to."""
    map_of(som)
    return np.asarray(som.transform(X), np.float64)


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


def named_nodes(som: Map, feature_names: ArrayLike | None) -> tuple[np.ndarray, list[str]]:
    """Return the `node_features` with the given names, or else their own, or else numbers."""
    nodes, own = node_features(som)
    if (names := own if feature_names is None else feature_names) is None:
        return nodes, [f"feature {index}" for index in range(nodes.shape[1])]
    names = one_each(names, nodes.shape[1], "feature_names", "features", object)
    return nodes, list(map(str, names))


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


def varied_features(som: Map, nodes: np.ndarray, count: int) -> list[int]:
    """Return the `count` columns of the `nodes` that vary most, in their own order."""
    codebook = map_of(som).codebook_  # if it has the same columns, it has them on a common scale
    spreads = (codebook if codebook.shape == nodes.shape else nodes).std(axis=0, dtype=np.float64)
    return sorted(np.argsort(-spreads, kind="stable")[:count].tolist())
