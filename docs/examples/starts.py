"""How four starts unfold over the same clusters."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import make_blobs

from fastsom import SOM, plot

centres = [(-1, -1), (-1, 1), (1, -0.8), (0.9, 1), (0, 0)]
X = make_blobs(600, centers=centres, cluster_std=0.22, random_state=0)[0]
sheet = SOM((12, 12), n_epochs=0).fit(X).codebook_
starts = {
    "small": {"init_scale": 0.1},
    "large": {"init_scale": 2},
    "out of range": {"init": 0.5 * sheet + np.array([3, 3])},
    "random": {"init": "random"},
}

figure, axes = plt.subplots(4, 5, figsize=(10.5, 9.4), layout="constrained")
for row, (name, start) in zip(axes, starts.items(), strict=True):
    som = SOM((12, 12), learning_rate=0.5, n_epochs=30, random_state=0, **start)
    plot.snapshots(som, X, epochs=[0, 1, 5, 15, 30], feature_names=["", ""], axes=row)
    row[0].set_ylabel(name, size="large")
figure.savefig("starts.png", dpi=120)
