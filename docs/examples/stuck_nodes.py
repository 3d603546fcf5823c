"""A narrow neighbourhood leaves far nodes stuck, unless they follow their neighbours."""

from matplotlib import pyplot as plt
from sklearn.datasets import make_blobs

from fastsom import SOM, plot

centres = [(-1.1, -0.6), (-0.6, 0.9), (1.2, 0)]
X = make_blobs(600, centers=centres, cluster_std=0.15, random_state=0)[0]
narrow = {"neighborhood": "geometric", "max_width": 1, "learning_rate": 0.5}

figure, axes = plt.subplots(2, 4, figsize=(9.6, 5.4), layout="constrained")
for row, ratio in zip(axes, (0, 1), strict=True):
    som = SOM((16, 16), adjust_ratio=ratio, init_scale=1.5, n_epochs=50, tol=0, **narrow)
    plot.snapshots(som, X, epochs=[0, 5, 15, 50], feature_names=["", ""], axes=row)
    row[0].set_ylabel(f"adjust_ratio={ratio}", size="large")
figure.savefig("stuck_nodes.png", dpi=120)
