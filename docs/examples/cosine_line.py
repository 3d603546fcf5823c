"""A line of nodes under the cosine metric sorts rows by direction, whatever their length."""

import numpy as np
from matplotlib import pyplot as plt

from fastsom import SOM, Grid, plot

rng = np.random.default_rng(0)
angles = rng.normal(rng.choice([0.4, 1.6, 2.7], 600), 0.17)
X = rng.uniform(0.3, 2, (600, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
som = SOM(Grid(1, 16), metric="cosine", random_state=0).fit(X)

figure, (top, bottom) = plt.subplots(
    2, figsize=(7, 4.8), height_ratios=[5, 1], layout="constrained"
)
dots = top.scatter(*X.T, c=np.degrees(angles), s=10, linewidths=0)
figure.colorbar(dots, ax=[top, bottom], label="angle in degrees", aspect=30)
plot.mesh(som, feature_names=["x", "y"], ax=top).set_title("Nodes stay on the unit circle")
plot.u_matrix(som, label=None, ax=bottom).set_title("The line: two gaps part three directions")
plot.rows(som, X, ax=bottom, c=angles, linewidths=0)
figure.savefig("cosine_line.png", dpi=120)
