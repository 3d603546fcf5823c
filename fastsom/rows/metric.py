"""The distance between a row and a node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial import distance

from fastsom.kernels.distance import CHEBYSHEV, EUCLIDEAN, MANHATTAN, TANIMOTO

_CODES = {
    "euclidean": EUCLIDEAN,
    "cosine": EUCLIDEAN,
    "correlation": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "tanimoto": TANIMOTO,
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_BOOLEAN = (
    "dice",
    "hamming",
    "jaccard",
    "kulczynski1",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
)
_ESTIMATED = {"seuclidean": "V", "mahalanobis": "VI"}


def _is_scipy_metric(name: str) -> bool:
    """Accept full names only: under "cos" or "se", a metric would miss its special treatment."""
    if name in _ESTIMATED or not hasattr(distance, name):
        return name in _ESTIMATED
    try:
        distance.cdist(np.ones((0, 1)), np.ones((0, 1)), name)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Metric:
    """A metric's name or function, and the parameters that SciPy passes to it."""

    name: str | Callable[..., float]
    params: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, name: str | Callable[..., float], params: Mapping[str, Any] | None
    ) -> "Metric":
        """Return the metric that a user names, or refuse it."""
        full_name = _ALIASES.get(name, name) if isinstance(name, str) else name
        metric = cls(full_name, dict(params or {}))
        if metric.is_compiled and params:
            raise ValueError(
                f"metric={name!r} takes no metric_params, got {sorted(params)}. "
                "To weigh features, scale the columns of X."
            )
        if isinstance(name, str) and not metric.is_compiled and not _is_scipy_metric(name):
            raise ValueError(
                f"The 'metric' parameter must be one of {', '.join(map(repr, _CODES))}, a "
                f"function, or the name of one in scipy.spatial.distance, got {name!r}."
            )
        if isinstance(name, str) and metric.params:
            known = {"minkowski": {"p", "w"}}.get(name, {_ESTIMATED.get(name, "w")})
            if not set(metric.params) <= known or not metric.params.get("p", 1) > 0:
                raise ValueError(
                    f"metric={name!r} takes the metric_params {sorted(known)}, got {params}."
                    + (" p must be above 0." if "p" in known else "")
                )
        return metric

    def check_width(self, n_features: int) -> None:
        """Refuse parameters for another number of features. SciPy would read past their end."""
        shapes = {"w": (n_features,), "V": (n_features,), "VI": (n_features, n_features)}
        for name, value in self.params.items():
            if isinstance(self.name, str) and np.shape(value) != shapes.get(name, ()):
                raise ValueError(
                    f"metric_params[{name!r}] must have shape {shapes.get(name, ())} for "
                    f"{n_features} features, got {np.shape(value)}."
                )

    @property
    def is_compiled(self) -> bool:
        """Whether kernels compute it. All others go through SciPy."""
        return isinstance(self.name, str) and self.name in _CODES

    @property
    def is_unit(self) -> bool:
        """Whether rows and nodes are kept at unit length."""
        return self.name in ("cosine", "correlation")

    @property
    def is_centred(self) -> bool:
        """Whether rows and nodes are centred first."""
        return self.name == "correlation"

    @property
    def is_linear(self) -> bool:
        """Whether it goes through SciPy, but orders nodes as Euclid does after a linear map."""
        is_squares = self.name == "minkowski" and self.params.get("p", 2) == 2
        return is_squares or self.name in ("sqeuclidean", "seuclidean", "mahalanobis")

    @property
    def is_boolean(self) -> bool:
        """Whether rows and nodes are cut at 0.5."""
        return self.name in _BOOLEAN

    @property
    def missing_param(self) -> str | None:
        """The scale that has yet to be estimated from data, if there is one."""
        param = _ESTIMATED.get(self.name) if isinstance(self.name, str) else None
        return None if param in self.params else param

    def code(self, has_gaps: bool) -> int | None:
        """Return the metric as `fastsom.kernels.distance` names it."""
        code = _CODES[str(self.name)] if self.is_compiled else EUCLIDEAN
        return None if code == EUCLIDEAN and not has_gaps else code

    def report(self, squared: np.ndarray) -> np.ndarray:
        """Turn squared distances into those that users see, in place."""
        return np.divide(squared, 2, out=squared) if self.is_unit else np.sqrt(squared, out=squared)

    def with_scale_of(self, X: np.ndarray, weights: np.ndarray | None) -> "Metric":
        """Return the metric with its `missing_param` estimated from complete, weighted rows."""
        weights = np.ones(len(X)) if weights is None else weights
        count = max(weights.sum(), np.count_nonzero(weights))
        shares = weights / weights.sum()
        centred = X - X[weights.argmax()].astype(np.float64)  # a constant column gives exact zeros
        centred -= shares @ centred
        centred *= np.sqrt(shares * count / max(count - 1, 1))[:, None]
        variances = np.einsum("ij,ij->j", centred, centred)
        variances[variances == 0] = 1
        if self.missing_param == "V":
            return Metric(self.name, {**self.params, "V": variances})
        spreads = np.sqrt(variances)
        units = np.outer(spreads, spreads)  # or the inverse would drop small features
        inverse = np.linalg.pinv(centred.T @ centred / units, rtol=1e-12, hermitian=True) / units
        return Metric(self.name, {**self.params, "VI": inverse})
