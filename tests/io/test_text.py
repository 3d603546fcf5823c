"""SOM_PAK's and ESOM's files."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from fastsom import SOM, Grid
from fastsom.io import read_cod, read_wts, write_cod, write_wts
from tests.io.maps import table

COD = """\
# two rows of three
2 hexa 3 2 bubble
#n width height
0 0.5 wren
1 -1.5e-3
2 2 7 märzente

# second row
3 3
4 4 #4
5 5
"""
WTS = """\
# g = databionics.esom.grid.ToroidEuclideanGrid
# d = euc
% 2 3
%2
%1\t1
0\t0.5
1\t-1.500000E-003
2\t2

3\t3
4\t4
5\t5
"""
CODEBOOK = np.array([[0, 0.5], [1, -0.0015], [2, 2], [3, 3], [4, 4], [5, 5]])
FORMATS = [(write_cod, read_cod), (write_wts, read_wts)]
SPELLINGS = [
    lambda text: text,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", " \t\n\n  "),
    lambda text: text.replace(" ", "\t").rstrip(),
    lambda text: text.replace("%1\t1", "% 1.0 1E+00"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map.txt"


@pytest.mark.parametrize("spell", SPELLINGS)
def test_read_cod(spell, path):
    path.write_bytes(spell(COD).encode())
    som = read_cod(path)
    assert (som.grid_, som.neighborhood) == (Grid(2, 3, "hex"), "bubble")
    assert_array_equal(som.codebook_, CODEBOOK)
    assert som.node_labels_ == [["wren"], [], ["7", "märzente"], [], ["#4"], []]
    assert list(som.component_names_) == ["width", "height"]


@pytest.mark.parametrize("spell", SPELLINGS)
def test_read_wts(spell, path):
    path.write_bytes(spell(WTS).encode())
    som = read_wts(path)
    assert som.grid_ == Grid(2, 3, wrap="both")
    assert_array_equal(som.codebook_, CODEBOOK)
    assert read_wts(path, wrap=None).grid_ == Grid(2, 3)


@pytest.mark.parametrize(("flag", "wrap"), [("1", "both"), ("TRUE", "both"), ("0", None)])
@pytest.mark.parametrize("names", [None, ["wing", "bill at base"]])
def test_the_wts_of_the_r_tools(flag, wrap, names, path):
    last = "%" + "\t".join(names) if names else "%\t1\t1"
    header = f"# a comment\n%2\t3\t{flag}\n%\t2\n%\t1\t1\t1\t1\n{last}\n"
    path.write_text(header + "".join(f"{a}\t{b}\n" for a, b in CODEBOOK))
    som = read_wts(path)
    assert som.grid_ == Grid(2, 3, wrap=wrap)
    assert_array_equal(som.codebook_, CODEBOOK)
    assert list(getattr(som, "component_names_", [])) == (names or [])


def test_somoclu_does_not_record_the_shape(path):
    path.write_text("%2 1\n%2\n0.5000000000 1.0000000000 \n2.0000000000 3.0000000000 \n")
    assert read_wts(path).grid_ == Grid(2, 1)
    som = read_wts(path, lattice="hex", wrap="both", n_jobs=1)
    assert (som.grid_, som.n_jobs) == (Grid(2, 1, "hex", "both"), 1)
    assert_array_equal(som.codebook_, [[0.5, 1], [2, 3]])


def test_hexagons_lie_as_in_som_pak(path):
    """There, x runs fastest, odd rows lie half a unit right, and rows are sqrt(3/4) apart."""
    units = [(x + y % 2 / 2, y * 0.75**0.5) for y, x in itertools.product(range(3), range(4))]
    path.write_text("2 hexa 4 3 gaussian\n" + "".join(f"{x} {y}\n" for x, y in units))
    som = read_cod(path)
    assert som.grid_.positions == pytest.approx(som.codebook_)


def test_the_written_text(path):
    som = SOM.from_codebook([[1, 0.1], [2, 1e-30]], Grid.from_layout([[1, 0]]))
    write_cod(som, path, labels=[["a", 2], None])
    assert path.read_bytes() == b"2 rect 2 1 gaussian\n2.0 1e-30\n1.0 0.1 a 2\n"
    write_wts(som, path)
    assert path.read_bytes() == b"%1 2\n%2\n%1\t1\n2.0\t1e-30\n1.0\t0.1\n"


@pytest.mark.parametrize(("write", "read"), FORMATS)
@pytest.mark.parametrize("grid", [Grid(1, 1), Grid(3, 2, wrap="cols"), Grid(2, 3, "hex", "both")])
@pytest.mark.parametrize(("dtype", "metric"), [(np.float32, "euclidean"), (np.float64, "cosine")])
def test_a_map_comes_back_exactly(write, read, grid, dtype, metric, path):
    rows = np.random.default_rng(0).normal(size=(50, 4)).astype(dtype)
    som = SOM.from_codebook(rows[: len(grid)], grid, metric=metric)
    write(som, path)
    back = read(path)
    assert (back.grid_, back.metric) == (grid, metric)
    assert_array_equal(back.codebook_, som.codebook_)
    assert_array_equal(back.predict(rows), som.predict(rows))


def test_labels_and_names_are_written_back(path):
    path.write_bytes(COD.encode("latin-1"))
    with pytest.raises(ValueError, match="Pass its encoding"):
        read_cod(path)
    som = read_cod(path, encoding="latin-1")
    write_cod(som, path)
    back = read_cod(path)
    assert (back.node_labels_, back.neighborhood) == (som.node_labels_, "bubble")
    assert list(back.component_names_) == ["width", "height"]
    write_cod(SOM((1, 3), n_epochs=0).fit(table()), path, np.array([1.5, np.nan, 2]))
    assert list(read_cod(path).component_names_) == ["length", "wing_span", "größe"]
    assert read_cod(path).node_labels_ == [["1.5"], [], ["2.0"]]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["barn owl", " ", {"wren"}], [["barn_owl"], [], ["wren"]]),
        (pd.array(["owl", None, "wren"], "string"), [["owl"], [], ["wren"]]),
        ({2: ["owl", "wren"]}, [[], [], ["owl", "wren"]]),
        (pd.Series(["a", "b", "c"], [2, 1, 0]), [["c"], ["b"], ["a"]]),
        (pd.Series(["a", "b", "c", "d"], [1, -1, 1, 0]), [["d"], ["a", "c"], []]),
        (pd.Series(["a", "b", "c"], ["x", "y", "z"]), [["a"], ["b"], ["c"]]),
    ],
)
def test_labels_reach_their_nodes(labels, expected, path):
    write_cod(SOM.from_codebook(CODEBOOK[:3], (1, 3)), path, labels)
    assert read_cod(path).node_labels_ == expected


def test_the_bound_is_on_each_number(path):
    path.write_text("%1 1\n%2\n9e149 -9e149\n")
    assert_array_equal(read_wts(path).codebook_, [[9e149, -9e149]])
    path.write_text("%1 1\n%2\n9e149 -2e150\n")
    with pytest.raises(ValueError, match="Line 3 has '-2e150'"):
        read_wts(path)


def test_a_metric_is_never_guessed(path):
    path.write_text(WTS.replace("euc\n", "cos\n"))
    with pytest.raises(ValueError, match="distance 'cos'"):
        read_wts(path)
    assert read_wts(path, metric="cosine").metric == "cosine"
    som = SOM.from_codebook(CODEBOOK, (2, 3))
    som._metric = np.dot
    for write, read in FORMATS:
        write(som, path)
        with pytest.raises(ValueError, match="Pass metric="):
            read(path)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_cod, "", "ends where a header"),
        (read_cod, "2\n0 1 wren\n", "Line 1 should be a header"),
        (read_cod, WTS, "Line 3 should be a header"),
        (read_cod, COD.removesuffix("5 5\n"), "ends where node 6 of 6"),
        (read_cod, COD + "6 6\n", "Line 12 should be the end"),
        (read_cod, COD.replace("3 3", "3"), "Line 9 should be node 4 of 6, with 2 numbers"),
        (read_cod, COD.replace("0 0.5", "0"), "Line 4 has 'wren'"),
        (read_cod, COD.replace("0.5", "x"), "Line 4 has 'x'"),
        (read_cod, COD.replace("0.5", "1_2"), "Line 4 has '1_2'"),
        (read_cod, "1 rect 1000000 1000000 bubble\n", "past the limit"),
        (read_cod, "500 rect 2000 2000 bubble\n", "ends where node 1 of"),
        (read_wts, COD, "Line 2 should be a header"),
        (read_wts, "%2 2\n%0\n", "Line 2 should be a header"),
        (read_wts, "%2 2\n%99999999999\n", "past the limit"),
        (read_wts, WTS.replace("%1\t1", "%9\t1"), "Line 5 should be a 1 for each"),
        (read_wts, WTS.replace("0.5", "0,5"), "Line 6 has '0,5'"),
        (read_wts, WTS.replace("0.5", "NaN"), "Line 6 has 'NaN'"),
        (read_wts, WTS.replace("0.5", "0 5"), "Line 6 should be node 1"),
    ],
)
def test_a_bad_file_is_refused_by_line(read, text, message, path):
    path.write_bytes(text.encode())
    with pytest.raises(ValueError, match=rf"map\.txt.*{message}"):
        read(path)


def test_what_the_formats_cannot_hold_is_refused(path):
    grids = Grid.from_layout([[0, -1, 1]]), Grid.from_graph([[0, 1], [1, 0]])
    for write, _ in FORMATS:
        for grid in grids:
            with pytest.raises(ValueError, match="Use save"):
                write(SOM.from_codebook(CODEBOOK[:2], grid), path)
        with pytest.raises(NotFittedError):
            write(SOM(), path)
        with pytest.raises(TypeError, match=r"got Pipeline.*pipeline\[-1\]"):
            write(make_pipeline(SOM.from_codebook(CODEBOOK, (2, 3))), path)
    som = SOM.from_codebook(CODEBOOK[:2], (1, 2))
    with pytest.raises(ValueError, match="each of 2 nodes, got 1"):
        write_cod(som, path, ["wren"])
    with pytest.raises(TypeError, match="in node order"):
        write_cod(som, path, {0: "wren", 2: "owl"})
    assert not path.exists()
