"""A fitted map, alone or as the last step of a Pipeline."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastsom.base import FittedMap

# Other steps have no inverse, or one that does not give numbers.
_REVERSIBLE = (
    decomposition.PCA,
    decomposition.TruncatedSVD,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def map_of(som: Any) -> Any:
    """Return the fitted map that `som` is or ends in."""
    last = som[-1] if isinstance(som, Pipeline) else som
    if not isinstance(last, FittedMap):
        raise TypeError(
            f"som must be a fitted map or a Pipeline that ends in one, got {type(last).__name__}."
        )
    check_is_fitted(last)
    return last


def unwrap(som: Any, X: Any) -> tuple[Any, Any]:
    """Return `map_of`, and any rows as that sees them."""
    return map_of(som), som[:-1].transform(X) if _n_earlier(som) and X is not None else X


def node_features(som: Any) -> tuple[np.ndarray, Any]:
    """Return the nodes with the scaling and PCA before the map undone, and names or None."""
    step, n_left = map_of(som), _n_earlier(som)
    nodes = step.codebook_
    while n_left and isinstance(som[n_left - 1], _REVERSIBLE):
        step, n_left = som[n_left - 1], n_left - 1
        nodes = np.asarray(step.inverse_transform(nodes.copy()))  # a scaler may work in place
    names = getattr(step, "feature_names_in_", getattr(step, "component_names_", None))
    if names is None and n_left:
        with suppress(AttributeError):  # from a step that does not name its output
            names = som[:n_left].get_feature_names_out()
    return nodes, names


def _n_earlier(som: Any) -> int:
    return len(som) - 1 if isinstance(som, Pipeline) else 0
