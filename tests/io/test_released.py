"""Files that earlier releases wrote open whole, and give the answers that they gave then."""

import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsom import load
from tests.io import fixtures

FOLDERS = sorted(fixtures.RELEASED.iterdir())
FILES = [path for folder in FOLDERS for path in sorted(folder.glob("*.som"))]
CHECKPOINTS = [path for path in FILES if path.stem.startswith("checkpoint")]


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def known(folder):
    with np.load(folder / "answers.npz") as arrays:
        return dict(arrays)


def assert_answers_as_then(estimator, name, then):
    untrained, _, X = fixtures.cases(then)[name]
    assert type(estimator) is type(untrained)
    assert estimator.get_params() == untrained.get_params()
    now = fixtures.answers(estimator, X)
    expected = {key.split("/")[1]: it for key, it in then.items() if key.startswith(f"{name}/")}
    assert "transform" in expected
    for key, value in expected.items():
        if key in fixtures.METHODS and value.dtype.kind == "f":
            assert_allclose(now[key], value, rtol=1e-4, atol=1e-4, err_msg=key)
        else:
            assert_array_equal(now[key], value, err_msg=key)


@pytest.mark.parametrize("path", [it for it in FILES if it not in CHECKPOINTS], ids=name_of)
def test_an_estimator_opens_and_outlasts_being_saved_again(path, tmp_path):
    assert_answers_as_then(load(path), path.stem, known(path.parent))
    load(path).save(tmp_path / "again.som")
    assert_answers_as_then(load(tmp_path / "again.som"), path.stem, known(path.parent))


@pytest.mark.parametrize("path", CHECKPOINTS, ids=name_of)
def test_a_checkpoint_goes_on_to_the_same_map(path, tmp_path):
    then, som = known(path.parent), fixtures.checkpointed(path.stem.removeprefix("checkpoint_"))
    assert load(path).n_epochs_ == 3
    som.fit(then["rows"], checkpoint=shutil.copy(path, tmp_path))
    assert_allclose(som.codebook_, then[f"{path.stem}/codebook_"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("path", CHECKPOINTS, ids=name_of)
def test_a_checkpoint_refuses_other_rows(path, tmp_path):
    som = fixtures.checkpointed(path.stem.removeprefix("checkpoint_"))
    with pytest.raises(ValueError, match="other data"):
        som.fit(known(path.parent)["rows"] + 1e-3, checkpoint=shutil.copy(path, tmp_path))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_pickles_find_their_classes(folder):
    estimators = pickle.loads((folder / "estimators.pickle").read_bytes())
    for name, estimator in estimators.items():
        assert_answers_as_then(estimator, name, known(folder))
