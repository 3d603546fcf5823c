"""Read one map of handwritten digits in several ways."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import load_digits

from fastsom import SOM, Grid, plot

X, digits = load_digits(return_X_y=True)
som = SOM(Grid(20, 18, lattice="hex"), random_state=0).fit(X)
groups = AgglomerativeClustering(10).fit_predict(som.codebook_)

figure, axes = plt.subplots(2, 2, figsize=(9.6, 8.8), layout="constrained")
plot.u_matrix(som, X, ax=axes[0, 0])
plot.borders(som, groups, ax=axes[0, 0]).set_title("u_matrix and borders")
plot.hits(som, X, ax=axes[0, 1]).set_title("hits")
plot.classes(som, X, digits, ax=axes[1, 0]).set_title("classes")
plot.classes(som, X, digits, shares=True, ax=axes[1, 1]).set_title("classes, shares=True")
figure.savefig("digits.png", dpi=120)

# A series of rows: the mean 0 fades into the mean 6, and that into the mean 4 and the mean 7.
stops = np.array([X[digits == digit].mean(axis=0) for digit in (0, 6, 4, 7)])
fading = np.linspace(stops[:-1], stops[1:], 20, axis=1).reshape(-1, 64)
ax = plot.path(som, fading, ax=plot.u_matrix(som, label=None))
plot.names(som, stops, ["zero", "six", "four", "seven"], ax=ax, size=12)
ax.figure.savefig("path.png", dpi=100)

plot.history(som)[0].figure.savefig("history.png", dpi=110)
