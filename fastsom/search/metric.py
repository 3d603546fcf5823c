"""The distance between a row and a node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial import distance

from fastsom.kernels import distance as kernels

_CODES = {
    "euclidean": kernels.EUCLIDEAN,
    "cosine": kernels.EUCLIDEAN,
    "correlation": kernels.EUCLIDEAN,
    "manhattan": kernels.MANHATTAN,
    "chebyshev": kernels.CHEBYSHEV,
    "tanimoto": kernels.TANIMOTO,
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
# From the number of features that differ, of yeses on both sides, and of all features.
BINARY_RATIOS: dict[str, Callable[..., np.ndarray]] = {
    "hamming": lambda apart, yeses, width: apart / width,
    "rogerstanimoto": lambda apart, yeses, width: 2 * apart / (width + apart),
    "sokalmichener": lambda apart, yeses, width: 2 * apart / (width + apart),
    "jaccard": lambda apart, yeses, width: 2 * apart / (yeses + apart),
    "dice": lambda apart, yeses, width: apart / yeses,
    "sokalsneath": lambda apart, yeses, width: 4 * apart / (yeses + 3 * apart),
}
BOOLEAN = (*BINARY_RATIOS, "kulczynski1", "russellrao", "yule")
ONE_HOT_REMEDY = (
    "Give each code a column of its own with sklearn.preprocessing.OneHotEncoder, or pass yes/no "
    "columns such as X > 0."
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
    """A metric's name or function, and the parameters that SciPy passes to it.

    `is_between_rows` says that no node is involved, so that a boolean metric is just SciPy's.
    """

    name: str | Callable[..., float]
    params: Mapping[str, Any] = field(default_factory=dict)
    is_between_rows: bool = False

    @classmethod
    def checked(
        cls,
        name: str | Callable[..., float],
        params: Mapping[str, Any] | None,
        is_between_rows: bool = False,
    ) -> "Metric":
        """Return the metric that a user names, or refuse it."""
        full_name = _ALIASES.get(name, name) if isinstance(name, str) else name
        metric = cls(full_name, dict(params or {}), is_between_rows)
        if is_between_rows and metric.is_precomputed:
            return cls(name, {}, is_between_rows)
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
            known |= {"threshold"} if name in BOOLEAN else set()
            if not set(metric.params) <= known or not metric.params.get("p", 1) > 0:
                raise ValueError(
                    f"metric={name!r} takes the metric_params {sorted(known)}, got {params}."
                    + (" p must be above 0." if "p" in known else "")
                )
        if name in BOOLEAN and not (
            is_between_rows or metric.is_binary or "threshold" in metric.params
        ):
            raise ValueError(
                f"metric={name!r} is not defined between a row and a node, which is a mean of "
                "rows. Use 'jaccard' or 'hamming', or round the nodes to yes and no with "
                "metric_params={'threshold': 0.5}."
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
        return self._kernel_name in _CODES

    @property
    def follows_from_products(self) -> bool:
        """Whether it is a function of the two lengths and the dot product."""
        return self._kernel_name in ("euclidean", "cosine", "tanimoto")

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may call it at once, which a user's function may not allow."""
        names = [it["metric"] for it in self.params.values()] if self.is_layered else [self.name]
        return not any(map(callable, names))

    @property
    def is_layered(self) -> bool:
        """Whether its parameters are layers: see `fastsom.search.layers`."""
        return self.name == "layers"

    @property
    def is_precomputed(self) -> bool:
        """Whether the rows are distances already."""
        return self.name == "precomputed"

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
        """Whether it goes through SciPy, but is Euclidean after a linear map."""
        is_squares = self.name == "minkowski" and self.params.get("p", 2) == 2
        return is_squares or self.name in ("sqeuclidean", "seuclidean", "mahalanobis")

    @property
    def is_binary(self) -> bool:
        """Whether rows are yes or no, and nodes are shares: see `fastsom.search.binary`."""
        is_on_map = not self.is_between_rows and "threshold" not in self.params
        return is_on_map and isinstance(self.name, str) and self.name in BINARY_RATIOS

    @property
    def _kernel_name(self) -> str | None:
        if self.name == "jaccard" and self.is_binary and not self.params:
            return "tanimoto"  # which is the same ratio
        return self.name if isinstance(self.name, str) else None

    @property
    def missing_param(self) -> str | None:
        """The scale that has yet to be estimated from data, if there is one."""
        param = _ESTIMATED.get(self.name) if isinstance(self.name, str) else None
        return None if param in self.params else param

    def code(self, has_gaps: bool) -> int | None:
        """Return the metric as `fastsom.kernels.distance` names it."""
        code = _CODES[str(self._kernel_name)]
        return None if code == kernels.EUCLIDEAN and not has_gaps else code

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
            return replace(self, params={**self.params, "V": variances})
        spreads = np.sqrt(variances)
        units = np.outer(spreads, spreads)  # without these, pinv would drop features of small scale
        inverse = np.linalg.pinv(centred.T @ centred / units, rtol=1e-12, hermitian=True) / units
        return replace(self, params={**self.params, "VI": inverse})


EUCLIDEAN = Metric("euclidean")
