"""What is saved comes back the same, and a save never costs the old file."""

import datetime
import functools
import os
import stat
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import StandardScaler

from fastsom import Grid, load
from fastsom.io import save
from tests.cases import ROOT
from tests.io.maps import SOM, VERSION_1, Box, table

X = np.random.default_rng(0).normal(size=(60, 3))
RING = np.roll(np.eye(5), 1, axis=1)
GRIDS = [
    Grid(3, 4),
    Grid(4, 3, "hex", "both"),
    Grid.from_layout([[2, -1], [0, 1]], "hex", "cols"),
    Grid.from_graph(RING),
    Grid.from_graph(RING, X[:5, :2]),
]
VALUES = [
    *(None, True, 0, 2**53 + 1, -(10**5000), 0.1, 1.0, -0.0, np.nan, -np.inf),
    *("", "naïve \ud800\0", b"\0\xff", (), [(1, [2.0])], {"array": 0}, {(1, "a"): None, 2: {}}),
    *(np.float32(0.1), np.float64(2), np.uint64(2**64 - 1), np.True_, np.str_(""), np.str_("a")),
    *(X, X.T, X[::2, ::2], np.empty((0, 3)), np.array(2), np.array(["a", "bc"]), np.array([b"a"])),
    np.array(["2020-01-01"], "M8[D]"),
    np.array(["a", "bc"], "T"),
    np.array([["a", None], [1, np.nan]], object),
    np.fromiter([[1, 2], [3, 4]], object),
    *(sparse.coo_array(RING).asformat(name) for name in ("csr", "csc", "coo", "lil", "dia", "dok")),
    sparse.csr_matrix(RING, dtype=np.float32),
    *GRIDS,
    Box(Box(3)),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map.som"


def fitted_box(content):
    box = Box(content)
    box.content_ = box._content = content
    return box


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, BaseEstimator):
        assert_same(dict(sorted(vars(actual).items())), dict(sorted(vars(expected).items())))
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif sparse.issparse(expected):
        assert_same(actual.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_same(actual.tolist(), expected.tolist())
    elif isinstance(expected, float):
        assert actual.hex() == expected.hex()
    else:
        assert actual == expected


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_keep_their_type_and_bits(value, path):
    fitted_box(value).save(path)
    assert_same(load(path), fitted_box(value))


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64, np.random.Philox])
def test_random_generators_go_on_where_they_were(kind, bits, path):
    rng = kind(bits(1))
    rng.normal()
    Box(rng).save(path)
    assert_array_equal(load(path).content.normal(size=5), rng.normal(size=5))


@pytest.mark.parametrize("grid", GRIDS, ids=repr)
@pytest.mark.parametrize(("dtype", "metric"), [(np.float32, "cosine"), (np.float64, "euclidean")])
def test_a_map_predicts_and_retrains_the_same(grid, dtype, metric, path):
    rows = X.astype(dtype)
    som = SOM(grid, metric=metric, init="random", n_epochs=3, random_state=0).fit(rows)
    som.save(path)
    loaded = load(path)
    assert_same(loaded, som)
    assert_same(loaded.transform(rows), som.transform(rows))
    assert_same(loaded.fit(rows).codebook_, som.codebook_)


def test_the_fitted_metric_outlives_set_params(path):
    som = SOM((3, 3), metric="cosine").fit(X).set_params(metric="euclidean")
    som.save(path)
    assert_array_equal(load(path).predict(X), som.labels_)


def test_array_likes_as_parameters_become_plain(path):
    shape = namedtuple("Shape", "rows cols")(2, 2)
    som = SOM(shape, init=pd.DataFrame(X[:4]), n_epochs=2).fit(X)
    som.save(path)
    assert_array_equal(load(path).fit(X).codebook_, som.codebook_)


def test_only_declared_private_attributes_are_saved(path):
    class Crate(Box):
        _saved_private = ("_lid",)

    crate = Crate()
    crate._content, crate._lid, crate._cache = 1, 2, object()
    crate.save(path)
    assert vars(load(path)) == {"content": None, "other": None, "_content": 1, "_lid": 2}


def test_version_1_stays_readable():
    som, rows = load(VERSION_1), table()
    assert som.grid_ == Grid(2, 3, "hex", "cols")
    assert (som.sigma, som.n_epochs) == ((2.0, 0.5), 4)
    assert list(som.feature_names_in_) == ["length", "wing span", "größe"]
    assert som.history_["sigma"][[0, 3]] == pytest.approx([2.0, 0.5])
    distances = np.linalg.norm(rows.to_numpy()[:, None] - som.codebook_, axis=2)
    assert_array_equal(som.predict(rows), distances.argmin(axis=1))
    assert distances.min(axis=1).mean() < 3
    assert isinstance(som.transform(rows), pd.DataFrame)
    with pytest.raises(ValueError, match="feature names"):
        som.predict(rows.iloc[:, ::-1])


def test_a_map_with_a_schedule_function_predicts_but_trains_only_with_it(path):
    def narrowing(progress):
        return 2 - 1.5 * progress

    som = SOM((3, 3), sigma=narrowing, n_epochs=3).fit(X)
    som.save(path)
    load(path).save(path)
    loaded = load(path)
    assert_array_equal(loaded.predict(X), som.labels_)
    for estimator in (loaded, clone(loaded)):
        with pytest.raises(ValueError, match=r"function narrowing.*load\(path, sigma=\.\.\.\)"):
            estimator.fit(X)
    assert_array_equal(load(path, sigma=narrowing).fit(X).codebook_, som.codebook_)


def test_a_function_in_fitted_state_must_be_given_back(path):
    Box(other=fitted_box(abs)).save(path)
    with pytest.raises(ValueError, match=r"function abs.*load\(path, content=\.\.\.\)"):
        load(path)
    with pytest.raises(ValueError, match="'cosine' cannot take its place"):
        load(path, content="cosine")
    assert_same(load(path, content=abs).other, fitted_box(abs))


def test_different_objects_under_one_name_stay_apart(path):
    scaler, rounding = StandardScaler(), functools.partial(round, ndigits=1)
    Box(scaler, other=[Box(rounding), {"kernel": abs}]).save(path)
    assert "StandardScaler, not saved" in repr(load(path).content)
    box = load(path, content=scaler, content_2=rounding, kernel=abs)
    assert (box.content, box.other[0].content, box.other[1]) == (scaler, rounding, {"kernel": abs})


def test_load_does_not_replace_what_was_saved(path):
    SOM((2, 2)).fit(X).save(path)
    with pytest.raises(ValueError, match=r"got metric.*set_params"):
        load(path, metric="cosine")


@pytest.mark.slow
def test_a_class_of_a_module_that_is_not_imported_loads_in_a_new_process(path):
    source = (
        "from sklearn.base import BaseEstimator\n"
        "from fastsom.storage import SaveMixin\n"
        "class Late(SaveMixin, BaseEstimator): pass\n"
    )
    (path.parent / "late.py").write_text(source)
    twin = {"__name__": "fastsom.late"}
    exec(source, twin)
    twin["Late"]().save(path)
    script = (
        "import sys, fastsom; fastsom.__path__.append(sys.argv[1]);"
        "print(type(fastsom.load(sys.argv[2])))"
    )
    command = [sys.executable, "-c", script, path.parent, path]
    assert "fastsom.late.Late" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_two_classes_of_one_name_are_not_guessed_between(path):
    first = type("Twin", (Box,), {"__module__": "first"})
    first().save(path)
    assert type(load(path)) is first
    type("Twin", (Box,), {"__module__": "second"})
    with pytest.raises(ValueError, match="first and second each define"):
        load(path)


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    Box("old").save(path)
    dated = Box()
    dated.classes_ = np.array([datetime.date(2020, 1, 1)])
    with pytest.raises(TypeError, match="classes_ holds an object of class date"):
        dated.save(path)
    with pytest.raises(TypeError, match="takes a fastsom estimator"):
        save(StandardScaler(), path)
    som = SOM((2, 2)).fit(X)
    som.codebook_ = som.codebook_[:3]
    with pytest.raises(ValueError, match="has 4 nodes"):
        som.save(path)

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Box("new").save(path)
    assert load(path).content == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_permissions_and_links_are_as_with_open(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    Box(1).save(str(path))
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    Box(2).save(link)
    assert (load(path).content, stat.S_IMODE(path.stat().st_mode)) == (2, 0o640)
    assert link.is_symlink()


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.map\.som"):
        Box().save(tmp_path / "absent" / "map.som")
    with pytest.raises(OSError, match="is a folder"):
        Box().save(tmp_path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "map.som")
