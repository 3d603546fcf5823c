"""Files that are cut off, foreign, newer or at odds with themselves are refused."""

import io
import json
import pickle
import re
import struct
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import LayeredSOM, load
from tests.cases import peak_memory
from tests.io.maps import SOM, Box

pytestmark = pytest.mark.slow

CODEBOOK = np.arange(12.0).reshape(6, 2)


@pytest.fixture
def path(tmp_path):
    SOM.from_codebook(CODEBOOK, (2, 3)).save(tmp_path / "map.som")
    return tmp_path / "map.som"


def rewrite(path, edit, compression=zipfile.ZIP_STORED):
    """Let `edit` change the manifest and the other members, and pack them again."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["fastsom.json"])
    edit(manifest, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"fastsom.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def state(manifest):
    return manifest["content"]["estimator"]["state"]


def params(manifest):
    return manifest["content"]["estimator"]["params"]


def replace_codebook(path, content):
    def edit(manifest, members):
        members[f"{state(manifest)['codebook_']['array']}.npy"] = content

    rewrite(path, edit)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 7), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"map\.som: it is cut off"):
            load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole = path.read_bytes()
    for position in range(0, len(whole), 5):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            load(path).save(path)
        except ValueError as error:
            assert str(error).startswith("Cannot load")
        else:
            assert path.read_bytes() == whole


def test_other_formats_are_refused(path):
    np.savez(buffer := io.BytesIO(), codebook=CODEBOOK)
    for content in (buffer.getvalue(), pickle.dumps(Box()), b"1 rect 1 1 bubble\n0\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastsom file"):
            load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest.update(version=99, content=None),
        lambda manifest: manifest["content"]["estimator"].update({"class": "fastsom:Future"}),
        lambda manifest: params(manifest).update(future=1),
        lambda manifest: state(manifest).update(future_={"tensor": 0}),
        lambda manifest: state(manifest).update(predict=None),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(edit, path):
    rewrite(path, lambda manifest, _: edit(manifest))
    with pytest.raises(ValueError, match="Upgrade fastsom"):
        load(path)


def test_a_file_names_only_registered_classes(path):
    name = {"class": "sklearn.cluster.KMeans"}
    rewrite(path, lambda manifest, _: manifest["content"]["estimator"].update(name))
    with pytest.raises(ValueError, match="unknown class"):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_features_in_": 3}, "6 nodes and 3 features"),
        ({"grid_": {"grid": ["Grid", [3, 3]]}}, "9 nodes and 2 features"),
        ({"grid_": {"grid": ["Grid", [10**6, 10**6]]}}, "past the limit"),
        ({"grid_": [2, 3]}, "must be a Grid"),
        ({"codebook_": CODEBOOK.tolist()}, "must be a C-ordered array"),
        ({"feature_names_in_": ["a"]}, "each of the 2 features"),
        ({"classes_": {"objects": ["O", [10**12], ["a"]]}}, "cannot reshape"),
        ({"classes_": {"array": 0}}, "used twice"),
    ],
)
def test_state_that_disagrees_is_refused(change, message, path):
    rewrite(path, lambda manifest, _: state(manifest).update(change))
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize("name", ["grid_", "n_features_in_", "_metric"])
def test_missing_state_is_refused(name, path):
    rewrite(path, lambda manifest, _: state(manifest).pop(name))
    with pytest.raises(ValueError, match=f"no {name}"):
        load(path)


@pytest.mark.parametrize(
    ("codebook", "message"),
    [
        (CODEBOOK[:5], r"shape \(5, 2\)"),
        (CODEBOOK.astype(int), "float32 or float64"),
        (np.asfortranarray(CODEBOOK), "C-ordered"),
        (CODEBOOK * np.nan, "holds NaN"),
        (CODEBOOK.astype(object), "dtype object"),
    ],
)
def test_a_codebook_that_kernels_cannot_read_is_refused(codebook, message, path):
    replace_codebook(path, npy(codebook))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_the_other_byte_order_is_read(path):
    replace_codebook(path, npy(CODEBOOK.astype(CODEBOOK.dtype.newbyteorder())))
    assert_array_equal(load(path).predict(CODEBOOK), np.arange(6))


def test_claimed_sizes_are_checked_before_memory_is_taken(path):
    whole = path.read_bytes()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    replace_codebook(path, buffer.getvalue())
    with pytest.raises(ValueError, match="claims 8,000,000,000,000,000 bytes and holds 0"):
        load(path)

    sizes = whole.rindex(b"PK\1\2") + 20  # in the last member's directory entry
    path.write_bytes(whole[:sizes] + struct.pack("<II", 2**31, 2**31) + whole[sizes + 8 :])
    with pytest.raises(ValueError, match="claim more than"):
        load(path)

    path.write_bytes(whole)
    rewrite(path, lambda *_: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match=r"claim more than|is compressed"):
        load(path)


@pytest.mark.parametrize("name", ["labels_", "columns"])
def test_a_huge_index_is_refused_without_taking_memory(name, path):
    (SOM if name == "labels_" else LayeredSOM)((2, 3)).fit(CODEBOOK).save(path)

    def enlarge(manifest, members):
        number = re.search(rf'"{name}"[:,] {{"array": (\d+)', json.dumps(manifest))[1]
        members[f"{number}.npy"] = npy(np.array([0, 2**28]))

    def refused():
        with pytest.raises(ValueError, match=r"labels_ must be|not among"):
            load(path)

    rewrite(path, enlarge)
    assert peak_memory(refused) < 1e6


def test_a_sparse_matrix_is_not_spread_over_huge_diagonals(path):
    Box(sparse.csr_array(([1.0], ([0], [2**28])))).save(path)
    as_diagonals = {"format": "dia"}
    rewrite(path, lambda it, _: params(it)["content"]["sparse"].update(as_diagonals))
    assert peak_memory(lambda: load(path)) < 1e6


def test_positions_out_of_range_are_refused(path):
    Box(sparse.csr_array(np.eye(2))).save(path)
    rewrite(path, lambda _, members: members.update({"1.npy": npy([0, 9])}))
    with pytest.raises(ValueError, match="damaged"):
        load(path)
    Box(np.random.RandomState(0)).save(path)

    def move(manifest, _):
        manifest.update(json.loads(json.dumps(manifest).replace('"pos", 624', '"pos", 1000000')))

    rewrite(path, move)
    with pytest.raises(ValueError, match="random generator"):
        load(path)
