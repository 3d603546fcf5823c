"""Map scikit-learn's handwritten digits, and write quickstart.png and quickstart.html here."""

from matplotlib import pyplot as plt
from sklearn.datasets import load_digits

from fastsom import SOM, Grid, plot

X, digits = load_digits(return_X_y=True)
som = SOM(Grid(24, 21, lattice="hex"), random_state=0).fit(X)

figure, (left, right) = plt.subplots(1, 2, figsize=(10.4, 5.2), layout="constrained")
plot.u_matrix(som, ax=left)
plot.rows(som, X, digits, ax=left).set_title("1,797 digits on the map")
plot.images(som, (8, 8), ax=right).set_title("What each node has learned")
figure.savefig("quickstart.png", dpi=150)

plot.interactive(som, X, digits, title="Handwritten digits").save("quickstart.html")
print("Wrote quickstart.png and quickstart.html.")
