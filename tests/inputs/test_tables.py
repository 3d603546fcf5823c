"""Frames, lists and unusual arrays give the map of the clean array."""

import datetime
from decimal import Decimal

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsom import SOM, SOMClassifier, SOMRegressor, metrics
from tests.cases import ALGORITHMS, assert_same_readings, normal, readings, with_holes

NAMES = ["length", "wing span", "größe"]
X = np.round(8 * abs(normal(30, 3)))
X32, GAPS, FLAGS = X.astype(np.float32), with_holes(X, 0.2), (X > 5).astype(float)
FLAG_GAPS, GAPS32 = GAPS * 0 + FLAGS, GAPS.astype(np.float32)
LAST_ROW_LOST = np.append(np.ones(29), np.nan)[:, None]
FRAME = pd.DataFrame(X, columns=NAMES)


def objects(values, kind=float, missing=None):
    return [[missing if np.isnan(value) else kind(value) for value in row] for row in values]


def in_pandas(values, dtype=None):
    return pd.DataFrame(values, columns=NAMES, dtype=dtype)


def in_polars(values, dtype=pl.Float64):
    return pl.DataFrame(objects(values), NAMES, orient="row").cast(dtype)


def in_frozen_bytes(values, offset=0):
    memory = bytes(offset) + values.tobytes()
    return np.frombuffer(memory, values.dtype, offset=offset).reshape(values.shape)


def masked(values):
    """An array whose missing cells hold a fill value under their mask."""
    return np.ma.masked_equal(np.nan_to_num(values, nan=-999), -999)


FILE = netCDF4.Dataset("in-memory.nc", "w", diskless=True)


def in_netcdf(values):
    names = [f"axis_{len(FILE.variables)}_{axis}" for axis in range(values.ndim)]
    axes = list(map(FILE.createDimension, names, values.shape))
    variable = FILE.createVariable(f"v{len(FILE.variables)}", values.dtype, axes, fill_value=-999)
    variable[:] = masked(values)
    return variable


class Tensor:
    """Like a PyTorch tensor, it converts to an array, but has a dtype that NumPy does not know."""

    dtype = "tensor.float32"

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype)


# What is given, and the clean array that it stands for.
FORMS = {
    "lists": (X.tolist(), X),
    "lists-with-none": (objects(GAPS), GAPS),
    "tuples-of-int": (tuple(map(tuple, objects(X, int))), X),
    "list-of-arrays": (list(X), X),
    "bool": (X > 5, FLAGS),
    "uint8": (X.astype(np.uint8), X),
    "float16": (GAPS.astype(np.float16), GAPS),
    "longdouble": (X.astype(np.longdouble), X),
    "big-endian": (X.astype(">f8"), X),
    "big-endian-float32": (X.astype(">f4"), X32),
    "object": (np.array(objects(GAPS)), GAPS),
    "object-with-na": (np.array(objects(GAPS, missing=pd.NA)), GAPS),
    "masked": (np.ma.array(np.nan_to_num(GAPS, nan=np.inf), mask=np.isnan(GAPS)), GAPS),
    "masked-int": (np.ma.array(X.astype(int), mask=np.isnan(GAPS)), GAPS),
    "masked-float32": (np.ma.array(X32, mask=np.isnan(GAPS)), GAPS.astype(np.float32)),
    "list-of-masked-rows": (list(masked(GAPS)), GAPS),
    "list-with-one-masked-row": ([*GAPS[:-1], masked(GAPS * np.nan)[0]], GAPS * LAST_ROW_LOST),
    "netcdf": (in_netcdf(GAPS), GAPS),
    "netcdf-float32": (in_netcdf(GAPS32), GAPS32),
    "list-of-netcdf-rows": (list(map(in_netcdf, GAPS)), GAPS),
    "xarray": (xr.DataArray(GAPS32), GAPS32),
    "tensor": (Tensor(X32), X32),
    "list-of-tensors": (list(map(Tensor, X32)), X32),
    "nothing-masked": (np.ma.array(X), X),
    "read-only": (in_frozen_bytes(GAPS), GAPS),
    "unaligned": (in_frozen_bytes(X32, 1), X32),
    "strided": (X.repeat(2, axis=1)[:, ::2], X),
    "reversed": (X32[::-1].copy()[::-1], X32),
    "fortran": (np.asfortranarray(GAPS), GAPS),
    "pandas": (in_pandas(GAPS), GAPS),
    "pandas-float32": (in_pandas(X32), X32),
    "pandas-Float32": (in_pandas(GAPS, "Float32"), GAPS.astype(np.float32)),
    "pandas-Float64": (in_pandas(GAPS, "Float64"), GAPS),
    "pandas-Int64": (in_pandas(GAPS, "Int64"), GAPS),
    "pandas-arrow": (in_pandas(GAPS, "float64[pyarrow]"), GAPS),
    "pandas-arrow-float32": (in_pandas(GAPS32, "float32[pyarrow]"), GAPS32),
    "pandas-arrow-int": (in_pandas(GAPS, "Int64").astype("int64[pyarrow]"), GAPS),
    "pandas-arrow-beside-numpy": (in_pandas(GAPS).astype({"größe": "float64[pyarrow]"}), GAPS),
    "arrow": (pa.Table.from_pandas(in_pandas(GAPS)), GAPS),
    "pandas-bool": (in_pandas(X > 5), FLAGS),
    "pandas-boolean": (in_pandas(FLAG_GAPS, "boolean"), FLAG_GAPS),
    "pandas-mixed": (FRAME.astype(dict(zip(NAMES, ["Int8", "f4", "O"], strict=True))), X),
    "pandas-object": (in_pandas(objects(GAPS), object), GAPS),
    "pandas-object-with-na": (in_pandas(objects(GAPS, int, pd.NA), object), GAPS),
    "pandas-decimal": (in_pandas(objects(GAPS, Decimal)), GAPS),
    "pandas-sparse": (FRAME.astype(pd.SparseDtype(float, np.nan)), X),
    "pandas-sparse-gaps": (in_pandas(GAPS).astype(pd.SparseDtype(float, np.nan)), GAPS),
    "pandas-unnamed": (pd.DataFrame(objects(GAPS), dtype=object), GAPS),
    "pandas-repeated-index": (in_pandas(objects(GAPS), object).set_axis([7] * 30), GAPS),
    "polars": (in_polars(GAPS), GAPS),
    "polars-float32": (in_polars(GAPS, pl.Float32), GAPS.astype(np.float32)),
    "polars-int": (in_polars(GAPS, pl.Int64), GAPS),
    "polars-int16": (in_polars(GAPS, pl.Int16), GAPS),
    "polars-bool": (in_polars(FLAG_GAPS, pl.Boolean), FLAG_GAPS),
    "polars-decimal": (in_polars(GAPS, pl.Decimal(9, 2)), GAPS),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_any_form_gives_the_clean_map_and_stays_as_it_was(form):
    given, clean = FORMS[form]
    before = repr(given)
    for algorithm in ALGORITHMS:
        params = {"algorithm": algorithm, "n_epochs": 2, "random_state": 0}
        som, expected = (SOM((3, 4), **params).fit(Z).partial_fit(Z) for Z in (given, clean))
        assert_array_equal(som.codebook_, expected.codebook_, strict=True)
    assert_same_readings(som, given, expected, clean)
    assert repr(given) == before


@pytest.mark.parametrize("metric", ["cosine", "correlation", "seuclidean", "jaccard"])
def test_metrics_that_change_rows_work_on_copies(metric):
    given = X.copy()
    readings(SOM((3, 4), metric=metric, n_epochs=2).fit(given).partial_fit(given), given)
    assert_array_equal(given, X)


def test_weights_may_be_a_column_of_a_frame():
    expected = SOM((3, 4)).fit(X, sample_weight=X[:, 0]).codebook_
    for frame in in_pandas(X, "Int64").set_axis(range(30, 0, -1)), in_polars(X):
        assert_array_equal(SOM((3, 4)).fit(frame, None, frame["length"]).codebook_, expected)


@pytest.mark.parametrize("hide", [masked, in_netcdf])
def test_a_mask_counts_on_every_other_argument(hide):
    som, column = SOM((3, 4)).fit(X), GAPS[:, 0]
    for rows in X, da.from_array(X, 10):
        for method in SOM((3, 4)).fit, som.score:
            with pytest.raises(ValueError, match="masked values in sample_weight"):
                method(rows, sample_weight=hide(column))
    with pytest.raises(ValueError, match="init contains NaN"):
        SOM((5, 6), init=hide(GAPS)).fit(X)
    with pytest.raises(ValueError, match="codebook contains NaN"):
        SOM.from_codebook(hide(GAPS), (5, 6))
    assert_array_equal(som.inverse_transform(hide(GAPS[:, :2])), som.inverse_transform(GAPS[:, :2]))
    assert metrics.purity(som, X, hide(column)) == metrics.purity(som, X, column)
    assert metrics.neighbors_kept(X, hide(GAPS), 3) == metrics.neighbors_kept(X, GAPS, 3)
    for model in SOMClassifier((3, 4)), SOMRegressor((3, 4)):
        assert_array_equal(model.fit(X, hide(column)).predict(X), model.fit(X, column).predict(X))


def test_dask_blocks_keep_their_masks():
    expected = SOM((3, 4)).fit(da.from_array(GAPS, 10)).codebook_
    assert_array_equal(SOM((3, 4)).fit(da.from_array(masked(GAPS), 10)).codebook_, expected)
    with pytest.raises(ValueError, match="masked values in sample_weight"):
        SOM((3, 4)).fit(da.from_array(X, 10), sample_weight=da.from_array(masked(GAPS[:, 0]), 10))


class AnnData:
    """Like the real one, it has a shape and can be indexed for ever, but is no array."""

    shape = X.shape

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        raise AssertionError("It was read cell by cell.")


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (AnnData(), r"adata\.X"),
        (in_polars(X).lazy(), r"collect\(\)"),
        (type("Other", (AnnData,), {})(), "Pass an array"),
    ],
)
def test_what_is_no_array_gets_a_remedy(given, remedy):
    for call in SOM().fit, SOM().fit(X).predict, SOMClassifier().fit:
        with pytest.raises(TypeError, match=remedy):
            call(given)


@pytest.mark.parametrize("make", [in_pandas, in_polars])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_names_are_kept_and_checked(start, make):
    frame = make(X)
    som = getattr(SOM((3, 4)), start)(frame).partial_fit(frame)
    assert list(som.feature_names_in_) == NAMES
    for method in som.predict, som.transform, som.impute, som.score, som.partial_fit:
        with pytest.raises(ValueError, match="same order"):
            method(frame[NAMES[::-1]])
        with pytest.raises(ValueError, match="missing:\n- größe"):
            method(frame[NAMES[:2]])
    with pytest.warns(UserWarning, match="feature names"):
        som.partial_fit(X)
    assert list(som.feature_names_in_) == NAMES
    assert not hasattr(som.fit(X), "feature_names_in_")


def test_a_later_frame_may_have_a_column_of_nulls():
    expected = np.where([False, True, False], np.nan, X)
    som = SOM((3, 4)).fit(FRAME)
    nulls = {"wing span": None}
    for frame in FRAME.assign(**nulls), in_polars(X).with_columns(**nulls):
        assert_same_readings(som, frame, som, in_pandas(expected))


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output(library, kind):
    frame = in_pandas(GAPS).set_axis(range(100, 130))
    pipeline = make_pipeline(StandardScaler(), SOM((3, 4), random_state=0))
    expected = pipeline.fit_transform(frame)
    positions = pipeline.set_output(transform=library).fit_transform(frame)
    assert isinstance(positions, kind)
    assert list(positions.columns) == list(pipeline.get_feature_names_out())
    assert_array_equal(positions, expected)
    assert library == "polars" or positions.index.equals(frame.index)
    assert pipeline[-1].inverse_transform(positions).shape == X.shape


DAY = datetime.date(2020, 1, 1)
NOT_NUMBERS = {
    "text": FRAME.assign(odd="a"),
    "digits": FRAME.assign(odd="1.5"),
    "object-digits": FRAME.assign(odd=pd.Series([1.0] * 29 + ["2"])),
    "category": FRAME.assign(odd=pd.Categorical([1, 2] * 15)),
    "datetime": FRAME.assign(odd=pd.Timestamp(DAY)),
    "date": FRAME.assign(odd=DAY),
    "timedelta": FRAME.assign(odd=pd.Timedelta(1)),
    "period": FRAME.assign(odd=pd.Period(DAY, "D")),
    "complex": FRAME.assign(odd=1j),
    "lists": FRAME.assign(odd=[[1, 2]] * 30),
    "polars-digits": in_polars(X).with_columns(odd=pl.lit("1.5")),
    "polars-category": in_polars(X).with_columns(odd=pl.lit("1", pl.Categorical)),
    "polars-date": in_polars(X).with_columns(odd=DAY),
    "polars-lists": in_polars(X).with_columns(odd=[1, 2]),
}


@pytest.mark.parametrize("kind", NOT_NUMBERS)
def test_a_column_that_is_not_numbers_is_refused_by_name(kind):
    with pytest.raises(ValueError, match=r"Column 'odd'.*not numbers"):
        SOM().fit(NOT_NUMBERS[kind])


def test_every_column_that_is_not_numbers_is_named():
    with pytest.raises(ValueError, match=r"Column 'odd'.*\['also', 'too'\]"):
        SOM().fit(FRAME.assign(odd="a", also="b", too=DAY))


@pytest.mark.parametrize(
    "values",
    [
        X.astype(str),
        X.astype(str).tolist(),
        X.astype(str).astype(object),
        X.astype(str).astype(np.dtypes.StringDType()),
        X.astype(int).astype("datetime64[D]"),
        list(X.astype(int).astype("datetime64[D]")),
        [[1.0, DAY]],
        xr.DataArray(X.astype(int).astype("datetime64[ns]")),
        xr.DataArray(X.astype(int).astype("timedelta64[ns]")),
    ],
    ids=lambda values: f"{type(values).__name__}-{np.asarray(values).dtype}",
)
def test_text_and_dates_are_not_read_as_numbers(values):
    with pytest.raises(ValueError, match="not numbers"):
        SOM().fit(values)


def test_masked_complex_numbers_are_refused():
    with pytest.raises(ValueError, match=r"[Cc]omplex"):
        SOM().fit(np.ma.array(X + 1j))


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="unique"):
        SOM().fit(FRAME.set_axis(["a", "b", "a"], axis=1))
