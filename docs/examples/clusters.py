"""Clusters of very different sizes, their count chosen by the map, and their borders on it."""

from matplotlib import pyplot as plt
from sklearn.datasets import make_blobs

from fastsom import SOMClustering, plot

X, _ = make_blobs([9000, 5000, 3000, 1000, 400, 200], n_features=12, random_state=0)
model = SOMClustering((14, 14)).fit(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 4), layout="constrained")
plot.classes(model, X, model.labels_, ax=left)
plot.borders(model, model.node_labels_, ax=plot.u_matrix(model, ax=right))
figure.savefig("clusters.png", dpi=100)
