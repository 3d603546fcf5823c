"""Component planes: which measurements go together in three kinds of wine."""

from matplotlib import pyplot as plt
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler

from fastsom import SOM, Grid, plot

wine, scaler = load_wine(), StandardScaler()
X = scaler.fit_transform(wine.data)
som = SOM(Grid(10, 10, lattice="hex"), random_state=0).fit(X)
in_own_units = SOM.from_codebook(scaler.inverse_transform(som.codebook_), som.grid_)

figure, axes = plt.subplots(2, 3, figsize=(9.6, 5.2), layout="constrained")
plot.classes(som, X, wine.target + 1, ax=axes[0, 0]).set_title("cultivar", size="medium")
features = ["alcohol", "proline", "flavanoids", "color_intensity", "hue"]
plot.components(in_own_units, features, feature_names=wine.feature_names, axes=axes.flat[1:])
figure.savefig("wine.png", dpi=120)
