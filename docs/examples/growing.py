"""A map that grows from 2 × 2 until it is close enough to the digits."""

from matplotlib import pyplot as plt
from sklearn.datasets import load_digits

from fastsom import GrowingSOM, plot

X, y = load_digits(return_X_y=True)
som = GrowingSOM(max_nodes=300, error_threshold=18, growth=0.1).fit(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 4.2), layout="constrained")
plot.images(som, (8, 8), ax=left)
plot.classes(som, X, y, ax=right)
figure.savefig("growing.png", dpi=100)
