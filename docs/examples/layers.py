"""Three layers of tumour measurements in unlike units, one of which a third of the rows lack."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from fastsom import LayeredSOM

X = load_breast_cancer().data
layers = {"mean": range(10), "error": range(10, 20), "worst": range(20, 30)}
X[::3, layers["error"]] = np.nan

som = LayeredSOM((8, 8), layers=layers, layer_metrics={"worst": "manhattan"}).fit(X)
print(som.layer_factors_)
print(som.impute(X[:1])[:, som.layers_["error"]].round(3))
