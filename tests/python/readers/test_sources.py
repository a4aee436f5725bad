import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gramian import ols
from houses import assert_params, make_houses, reference

FORMULA = "price ~ area + C(rooms) + district + garden"
HOUSES = make_houses()
HOUSES.loc[[3, 50], "area"] = np.nan
HOUSES.loc[[4, 50, 90], "district"] = None
EXPECTED = reference(FORMULA, HOUSES)
TABLE = pa.Table.from_pandas(HOUSES)


def stream():
    return pa.RecordBatchReader.from_batches(TABLE.schema, TABLE.to_batches(7))


FRAMES = {
    "pandas": lambda: HOUSES,
    "pandas objects": lambda: HOUSES.astype({"district": object, "area": object}),
    "pandas nullable": HOUSES.convert_dtypes,
    "pandas categorical": lambda: HOUSES.astype({"district": "category", "rooms": "category"}),
    "dict": lambda: HOUSES.to_dict("list"),
    "records": lambda: HOUSES.to_dict("records"),
    "pandas big-endian and sparse": lambda: HOUSES.astype({"price": ">f8", "area": "Sparse"}),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars categorical": lambda: pl.from_arrow(TABLE).cast({"district": pl.Categorical}),
    "polars decimal": lambda: pl.from_arrow(TABLE).cast({"area": pl.Decimal(10, 2)}),
    "polars lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "arrow in chunks": lambda: pa.Table.from_batches(TABLE.to_batches(7)),
    "arrow batch": lambda: TABLE.combine_chunks().to_batches()[0],
    "arrow stream": stream,
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_frame_gives_the_same_fit(make):
    model = ols(FORMULA, make())
    assert_params(model, EXPECTED.params)
    np.testing.assert_allclose(model.predict(make()), EXPECTED.fittedvalues.reindex(HOUSES.index))


def test_a_polars_enum_keeps_its_order():
    order = ["south", "north", "Zürich", "Old Town"]
    frame = pl.from_arrow(TABLE).cast({"district": pl.Enum(order)})
    assert ols("price ~ district", frame).levels == {"district": order}


def test_pandas_intervals_are_levels():
    frame = HOUSES.assign(band=pd.cut(HOUSES.area, [0, 900, 1500, 3000]))
    assert ols("price ~ band", frame).levels == {
        "band": ["(0, 900]", "(900, 1500]", "(1500, 3000]"]
    }


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("price ~ area", {"cov": "HC1"}, "HC1"),
        ("price ~ area", {"cluster": "street"}, "cluster"),
        ("price ~ center(area)", {}, r"center\(area\)"),
    ],
)
def test_a_stream_that_needs_a_second_pass_is_refused_unread(formula, options, cause):
    reader = stream()
    with pytest.raises(ValueError, match=f"{cause}.*only once"):
        ols(formula, reader, **options)
    assert len(reader.read_all()) == len(HOUSES)


def write_parts(folder, suffix):
    """Nine files, sorted so that the base level turns up in the last ones only."""
    ordered = HOUSES.sort_values("district", ascending=False, na_position="first")
    paths = [folder / f"{i}{suffix}" for i in range(9)]
    for i, path in enumerate(paths):
        part = ordered.iloc[14 * i : 14 * (i + 1), :: -1 if i % 2 else 1]
        (part.to_parquet if suffix == ".parquet" else part.to_csv)(path, index=False)
    return paths


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
def test_files_give_one_answer_in_any_order(suffix, tmp_path):
    folder = tmp_path / "it's [a] földer"
    folder.mkdir()
    paths = write_parts(folder, suffix)
    model = ols(FORMULA, paths)
    assert_params(model, EXPECTED.params)
    for data in (paths[::-1], folder, f"{tmp_path}/*/?{suffix}"):
        assert ols(FORMULA, data).params == model.params
    pieces = [model.predict(path) for path in paths[::-1]]
    np.testing.assert_array_equal(model.predict(paths[::-1]), np.concatenate(pieces))


def test_csv_and_parquet_mix(tmp_path):
    HOUSES[:60].to_csv(tmp_path / "a.csv")
    HOUSES[60:].to_parquet(tmp_path / "b.parquet")
    assert_params(ols(FORMULA, tmp_path), EXPECTED.params)


def test_parquet_keeps_partition_columns_and_a_categoricals_order(tmp_path):
    frame = HOUSES.assign(heating=pd.Categorical(HOUSES.heating, ["oil", "gas"]))
    frame.to_parquet(tmp_path, partition_cols=["rooms"])
    formula = FORMULA + " + heating"
    assert_params(ols(formula, tmp_path), reference(formula, frame).params)


def test_files_that_cannot_be_used_are_named(tmp_path):
    good, bad = tmp_path / "a.parquet", tmp_path / "b.parquet"
    HOUSES.to_parquet(good)
    for frame, message in [
        (HOUSES.drop(columns="area"), "b.parquet has no column 'area'"),
        (HOUSES.assign(area="big"), "b.parquet, data row 1, column 'area': 'big' is not a number"),
        (HOUSES.assign(area=HOUSES.sold), "'area' of .*b.parquet holds timestamp"),
    ]:
        frame.to_parquet(bad)
        with pytest.raises(ValueError, match=message):
            ols(FORMULA, [good, bad])
    bad.write_bytes(good.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"b\.parquet is damaged"):
        ols(FORMULA, [good, bad])
    with pytest.raises(FileNotFoundError, match="no file matches"):
        ols(FORMULA, [good, tmp_path / "*.csv"])
    with pytest.raises(TypeError, match="not a ndarray"):
        ols(FORMULA, np.ones((3, 3)))


def test_progress_shows_only_when_asked_for_or_at_a_terminal(capsys):
    ols(FORMULA, HOUSES)
    assert capsys.readouterr().err == ""
    ols(FORMULA, HOUSES, progress=True)
    assert "rows" in capsys.readouterr().err


def test_a_missing_library_names_its_extra():
    code = "import sys, gramian; sys.modules['pyarrow'] = None; gramian.ols('y ~ x', 'a.csv')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'needs pyarrow, from the "tables" extra' in result.stderr
