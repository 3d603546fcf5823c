"""A table with gaps and mixed units: map it, fill it in, and read the nodes in its own units."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler

from fastsom import SOM

wine = load_wine()
is_gap = np.random.default_rng(0).random(wine.data.shape) < 0.15
table = np.where(is_gap, np.nan, wine.data)

scaler = StandardScaler()  # it keeps the gaps
X = scaler.fit_transform(table)
som = SOM(random_state=0).fit(X)

filled = scaler.inverse_transform(som.impute(X))
for name, guess in [("the map", filled), ("column means", scaler.mean_)]:
    error = (np.abs(guess - wine.data) / scaler.scale_)[is_gap].mean()
    print(f"Gaps filled by {name} are off by {error:.2f} standard deviations.")

nodes = scaler.inverse_transform(som.codebook_)  # plot.values(som, nodes[:, j]) draws a column
print("The node that wins most rows:")
for name, value in zip(wine.feature_names, nodes[som.hits(X).argmax()], strict=True):
    print(f"{value:10.2f}  {name}")
