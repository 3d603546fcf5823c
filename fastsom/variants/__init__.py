"""Estimators built on `SOM`: clusters, outliers, predictions, layered data and growing maps."""

from fastsom.variants.clustering import SOMClustering
from fastsom.variants.growing import GrowingSOM
from fastsom.variants.layered import LayeredSOM
from fastsom.variants.outliers import SOMOutlierDetector
from fastsom.variants.supervised import SOMClassifier, SOMRegressor

__all__ = [
    "GrowingSOM",
    "LayeredSOM",
    "SOMClassifier",
    "SOMClustering",
    "SOMOutlierDetector",
    "SOMRegressor",
]
