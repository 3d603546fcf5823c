"""Two outputs at once: the angles of a two-jointed arm, from where its hand is."""

import numpy as np

from fastsom import SOMRegressor

angles = np.random.default_rng(0).uniform([0, 0.3], [1.5, 2.5], (5000, 2))
directions = angles.cumsum(axis=1)
hands = np.column_stack([np.cos(directions).sum(axis=1), np.sin(directions).sum(axis=1)])

model = SOMRegressor((20, 20)).fit(hands[:4000], angles[:4000])
print(f"R²: {model.score(hands[4000:], angles[4000:]):.3f}")
