"""The codebook before training."""

import numpy as np


def principal_axes(X):
    """The axes of the centred data as rows, each with its largest component positive."""
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2]
    return np.array([axis * np.sign(axis[abs(axis).argmax()]) for axis in axes])


def pca_start(X, n_rows, n_cols, scale=1.0):
    """The sheet of a rectangular map that is not square."""
    axes = principal_axes(X)[:2]
    scores = (X - X.mean(axis=0)) @ axes.T
    low, high = np.percentile(scores, [1, 99], axis=0, method="inverted_cdf")
    across, down = np.meshgrid(np.linspace(-1, 1, n_cols), np.linspace(-1, 1, n_rows))
    sides = (down, across) if n_rows > n_cols else (across, down)
    sheet = np.column_stack([side.ravel() for side in sides])
    return X.mean(axis=0) + ((low + high) / 2 + scale * sheet * (high - low) / 2) @ axes
