"""Data and checks that the embeddings' tests share."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.datasets import make_s_curve

from fastsom.embed import MDS, TSNE, Isomap, LocallyLinearEmbedding

EMBEDDINGS = (MDS, LocallyLinearEmbedding, Isomap, TSNE)


def sheet(n_rows, seed=0):
    return make_s_curve(n_rows, noise=0.02, random_state=seed)[0]


def column(*values):
    return np.array(values, float)[:, None]


def misfit(layout, expected):
    """The relative error that is left after the best shift and rotation."""
    layout, expected = layout - layout.mean(axis=0), expected - expected.mean(axis=0)
    rotation = orthogonal_procrustes(layout, expected)[0]
    return np.linalg.norm(layout @ rotation - expected) / np.linalg.norm(expected)
