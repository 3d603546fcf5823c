"""Two moons: the map keeps the gap between them as a ridge of empty nodes."""

from matplotlib import pyplot as plt
from sklearn.datasets import make_moons

from fastsom import SOM, plot

X, moon = make_moons(1500, noise=0.07, random_state=0)
som = SOM((14, 20), random_state=0).fit(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 3.9), layout="constrained")
plot.mesh(som, X, feature_names=["x", "y"], ax=left).set_title("The map in the data")
plot.u_matrix(som, X, ax=right)
plot.rows(som, X, [("upper moon", "lower moon")[at] for at in moon], ax=right)
right.set_title("The data on the map")
figure.savefig("moons.png", dpi=120)
