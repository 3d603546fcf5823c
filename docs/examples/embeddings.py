"""Three small clusters under each embedding, and how its one main parameter changes the picture."""

import warnings

from matplotlib import pyplot as plt
from sklearn.datasets import make_blobs

from fastsom import plot
from fastsom.embed import TSNE, Isomap, LocallyLinearEmbedding, compare

centres = [[0, 0, 0], [3.5, 0, 0], [8, 6, 0]]
X, labels = make_blobs(120, centers=centres, cluster_std=[0.5, 1, 1.5], random_state=0)

# With few neighbours the graph falls apart, which is what the first columns show.
warnings.filterwarnings("ignore", ".*higher n_neighbors")

sweeps = {
    "LLE": (LocallyLinearEmbedding, "n_neighbors", (2, 3, 5, 10)),
    "Isomap": (Isomap, "n_neighbors", (2, 3, 5, 10)),
    "t-SNE": (TSNE, "perplexity", (2, 5, 30, 100)),
}
figure, axes = plt.subplots(3, 4, figsize=(10, 8), layout="constrained")
for row, (name, (method, parameter, values)) in zip(axes, sweeps.items(), strict=True):
    for ax, value in zip(row, values, strict=True):
        plot.scatter(method(**{parameter: value}).fit_transform(X), labels, ax=ax)
        ax.set_title(f"{name}, {parameter}={value}", size="medium")
        ax.get_legend().remove()
figure.savefig("embeddings_sweep.png", dpi=110)

result = compare(X, labels=labels, random_state=0)
print(result)
result.plot()[0].figure.savefig("embeddings.png", dpi=100)
result.interactive().save("embeddings.html")
