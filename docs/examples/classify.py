"""Classify digits when only one training row in five has a label."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastsom import SOMClassifier

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
y[np.arange(len(y)) % 5 > 0] = -1

model = SOMClassifier((15, 15), unlabeled=-1).fit(X, y)
print(f"accuracy: {model.score(X_test, y_test):.3f}")
print(model.grid_.reshape(model.node_labels_))
