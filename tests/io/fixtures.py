"""The estimators whose files every later release must open, and the questions they are asked.

``python -m tests.io.fixtures FOLDER`` writes them with the installed fastsom. Files in users' hands
do not change, so a folder in ``released`` is written once, by its release, and never again.
"""

import pickle
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fastsom
from fastsom import SOM, Grid, embed

RELEASED = Path(__file__).with_name("released")
METHODS = "predict", "predict_proba", "winners", "transform", "score_samples", "hits", "impute"
SHORT = {"n_epochs": 6, "random_state": 0}
# Each of these fits was interrupted in its fourth epoch.
CHECKPOINTS = {
    "cmeans": {"learning_rate": 0.8},
    "stochastic": {"algorithm": "stochastic", "learning_rate": (0.5, 0.05)},
    "leave_one_out": {"leave_one_out": True, "learning_rate": 0.8},
}


def make_data():
    rng = np.random.default_rng(0)
    groups = np.arange(90) % 3
    rows = 3 * rng.normal(size=(3, 6))[groups] + rng.normal(size=(90, 6))
    gaps = np.where(rng.random(rows.shape) < 0.1, np.nan, rows)
    return {"rows": rows, "gaps": gaps, "groups": groups}


def cases(data):
    """Return by name an estimator, its training data, and new rows."""
    rows, groups = data["rows"], data["groups"]
    bits, counts = (rows > 0) * 1.0, sparse.csr_array(np.floor(abs(rows), dtype=np.float32))
    frame = pd.DataFrame(data["gaps"], columns=list("abcdef"))
    mixed = np.hstack([rows[:, :3], bits[:, 3:]])
    ring = Grid.from_graph(np.roll(np.eye(8), 1, axis=1))
    holed = Grid.from_layout([[2, 0, -1], [1, 4, 3]], "hex")
    layers = {"layers": {"size": [0, 1], "shape": [2], "marks": [3, 4, 5]}}
    layers["layer_metrics"] = {"size": "manhattan", "marks": "hamming"}
    names = np.array(["ash", "birch", "cedar"])[groups]
    table = {
        "som": (SOM((3, 4), **SHORT), frame, None),
        "som_cosine": (SOM(holed, metric="cosine", **SHORT), counts, None),
        "som_mahalanobis": (SOM(ring, metric="mahalanobis", **SHORT), rows, None),
        "som_jaccard": (SOM((3, 3), metric="jaccard", **SHORT), bits, None),
        "clustering": (fastsom.SOMClustering((4, 4), **SHORT), rows, None),
        "classifier": (fastsom.SOMClassifier((4, 4), **SHORT), frame, names),
        "regressor": (fastsom.SOMRegressor((4, 4), **SHORT), rows[:, :4], rows[:, 4:]),
        "layered": (fastsom.LayeredSOM((3, 4), **layers, **SHORT), mixed, None),
        "growing": (fastsom.GrowingSOM(max_nodes=11, **SHORT), rows, None),
        "mds": (embed.MDS(n_landmarks=20, normalized_stress=False, random_state=0), rows, None),
        "isomap": (
            embed.Isomap(n_neighbors=25, metric="euclidean", n_landmarks=8, random_state=0),
            rows,
            None,
        ),
        "lle": (embed.LocallyLinearEmbedding(n_neighbors=22), rows, None),
        "tsne": (embed.TSNE(perplexity=8, metric="cosine", max_iter=300), counts, None),
    }
    return {
        name: (estimator, (X[:60], None if y is None else y[:60]), X[60:])
        for name, (estimator, X, y) in table.items()
    }


def checkpointed(name):
    return SOM((3, 4), sigma=(2.0, 0.6), tol=0, n_epochs=8, random_state=0, **CHECKPOINTS[name])


def answers(estimator, X):
    """Return the fitted arrays and numbers, and what each method makes of `X`."""
    found = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    for name, table in list(found.items()):
        if isinstance(table, dict):
            found |= {f"{name}.{key}": value for key, value in found.pop(name).items()}
    if "grid_" in found:
        found["grid_"] = estimator.grid_.neighbor_graph(1)[0]
    found |= {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}
    arrays = {k: it.toarray() if sparse.issparse(it) else np.asarray(it) for k, it in found.items()}
    return {name: it.astype(str) if it.dtype == object else it for name, it in arrays.items()}


def interrupter():
    """Return a callback that presses Ctrl-C after three epochs."""
    from sklearn.callback import FitCallback  # reading the files must work without it

    class Interrupter(FitCallback):
        n_epochs = 0

        def setup(self, estimator, context):
            pass

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context):
            self.n_epochs += 1
            if self.n_epochs == 3:
                raise KeyboardInterrupt

    return Interrupter()


def write(folder):
    folder.mkdir(parents=True)
    data, known, maps = make_data(), {}, {}
    for name, (estimator, training, X) in cases(data).items():
        estimator.fit(*training).save(folder / f"{name}.som")
        known |= {f"{name}/{key}": value for key, value in answers(estimator, X).items()}
        maps[name] = estimator
    for name in CHECKPOINTS:
        with suppress(KeyboardInterrupt):
            som = checkpointed(name).set_callbacks(interrupter())
            som.fit(data["rows"], checkpoint=folder / f"checkpoint_{name}.som")
        known[f"checkpoint_{name}/codebook_"] = checkpointed(name).fit(data["rows"]).codebook_
    (folder / "estimators.pickle").write_bytes(pickle.dumps(maps))
    np.savez_compressed(folder / "answers.npz", **data, **known)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
