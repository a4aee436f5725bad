"""The same rows give the same model, however they are stored."""

import bz2
import datetime as dt
import gzip
import lzma
import zipfile
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from gramian import ols

N = np.arange(60)
ROWS = pd.DataFrame(
    {
        "y": np.sin(N),
        "x": np.cos(N) * 1e-7,
        "g": np.array(["b", "a", "c"])[N % 3],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(N**2 % 47, "D"),
    }
)
FORMULA = "y ~ x + g + day"
DAYS = (N**2 % 47 + 19723).astype(float)
DESIGN = np.column_stack([np.ones(60), ROWS.x * 1e7, ROWS.g == "b", ROWS.g == "c", DAYS])
EXPECTED = np.linalg.lstsq(DESIGN, ROWS.y, rcond=None)[0] * [1, 1e7, 1, 1, 1]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slope(formula, data, **options):
    return ols(formula, data, **options).summary().coef[-1]


def assert_expected(data, **options):
    params = ols(FORMULA, data, **options).params
    found = [params[name] for name in ("Intercept", "x", "g[T.b]", "g[T.c]", "day")]
    np.testing.assert_allclose(found, EXPECTED, rtol=1e-8)


def ipc_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


def compressed(compress, write):
    def write_compressed(frame, path):
        write(frame, path)
        Path(path).write_bytes(compress(Path(path).read_bytes()))

    return write_compressed


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "arrow stream": ipc_stream,
    "polars ipc": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "excel": lambda frame, path: frame.to_excel(Path(path), engine="openpyxl"),
    "stata": pyreadstat.write_dta,
    "old stata": lambda frame, path: frame.to_stata(path, convert_dates={"day": "td"}),
    "spss": pyreadstat.write_sav,
    "spss portable": pyreadstat.write_por,
    "sas transport": pyreadstat.write_xport,
    "csv bzip2": compressed(bz2.compress, pd.DataFrame.to_csv),
    "csv xz": compressed(lzma.compress, pd.DataFrame.to_csv),
    "csv zstd": compressed(lambda b: pa.compress(b, "zstd", asbytes=True), pd.DataFrame.to_csv),
    "stata gzip": compressed(gzip.compress, pyreadstat.write_dta),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_format_is_known_by_its_bytes_and_gives_the_same_fit(write):
    write(ROWS, "rows")
    assert_expected("rows")
    assert len(ols(FORMULA, "rows", cov="HC1").predict("rows")) == len(ROWS)


@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"spss portable"}))
def test_a_file_that_was_cut_short_is_refused(name):
    WRITERS[name](ROWS, "rows")
    whole = Path("rows").read_bytes()
    Path("rows").write_bytes(whole[: len(whole) * 3 // 4 + 3])
    with pytest.raises(ValueError, match=r"rows.* damaged"):
        ols(FORMULA, "rows")


def written(name):
    return lambda frame: WRITERS[name](frame, "rows") or "rows"


STORES = {
    "pandas": lambda frame: frame,
    "arrow": pa.table,
    "parquet": written("parquet"),
    "feather": written("feather"),
}
MORE_STORES = STORES | {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "duckdb": lambda frame: duckdb.connect().from_df(frame),
    "dask": lambda frame: dd.from_pandas(frame, 2),
    "stata": written("stata"),
    "excel": written("excel"),
}


@pytest.mark.parametrize("store", MORE_STORES.values(), ids=MORE_STORES)
def test_missing_marks_match_by_value(store):
    marked = ROWS[:3].assign(x=[-999, 0, 0], g=["a", "?", "a"], y=[5, 5, -999])
    assert_expected(store(pd.concat([ROWS, marked], ignore_index=True)), na=["-999", "?"])


@pytest.mark.parametrize("store", MORE_STORES.values(), ids=MORE_STORES)
def test_dates_in_text_are_dates_or_refused(store):
    text = ROWS.assign(day=ROWS.day.dt.strftime("%d/%m/%Y"))
    assert_expected(store(text), date_format="%d/%m/%Y")
    data = store(ROWS.assign(day=ROWS.day.dt.strftime("%Y-%m-%d")))
    if isinstance(data, pl.LazyFrame | duckdb.DuckDBPyRelation | dd.DataFrame):
        with pytest.raises(ValueError, match=r"day holds dates.*C\(day\)"):
            ols(FORMULA, data)
    else:
        assert_expected(data)
    assert len(ols("y ~ C(day)", data).params) == ROWS.day.nunique()


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_amounts_in_text_are_numbers_but_bare_digits_may_be_codes(store):
    frame = pd.DataFrame({"y": N % 5 * 3, "price": [f"${i % 5}.00" for i in N]})
    assert slope("y ~ price", store(frame)) == pytest.approx(3)
    frame["price"] = [f"0{i % 5}" for i in N]
    with pytest.raises(ValueError, match=r"mostly numbers.*C\(price\)"):
        ols("y ~ price", store(frame))
    frame.loc[3, "price"] = "?"
    assert slope("y ~ price", store(frame), na="?") == pytest.approx(3)


def test_a_prediction_takes_dates_as_text():
    model = ols(FORMULA, ROWS)
    row = {"x": ROWS.x[0], "g": "b", "day": "2024-01-01"}
    assert model.predict(row) == pytest.approx(model.predict(ROWS)[:1])


CATEGORIES = {
    "text": pd.Categorical(ROWS.g, ["c", "unused", "a", "b"]),
    "integers": pd.Categorical(N % 3 * 5 + 5),
    "dates": pd.Categorical(pd.to_datetime(N % 3, unit="D")),
    "intervals": pd.cut(N, [-1, 5, 10, 100]),
    "periods": pd.period_range("2024-11", periods=3, freq="M")[N % 3],
}


@pytest.mark.parametrize("name", CATEGORIES)
@pytest.mark.parametrize("store", list(STORES)[1:])
def test_categories_and_their_order_survive(store, name):
    frame = ROWS.assign(g=CATEGORIES[name])
    if name == "intervals" and store != "arrow":  # As a categorical, pandas cannot store them.
        frame["g"] = pd.IntervalIndex(frame.g)
    model = ols("y ~ g", STORES[store](frame))
    assert model.levels == ols("y ~ g", frame).levels
    assert len(model.params) == 3


@pytest.mark.parametrize("store", [*STORES, "dask"])
@pytest.mark.parametrize("index", [pd.RangeIndex(5, 125, 2), pd.Index(N**2)])
def test_an_index_is_a_column_where_it_is_named(store, index):
    frame = pd.DataFrame({"y": 3.0 * index, "x": N % 4}).set_index(index.rename("t"))
    data = MORE_STORES[store](frame)
    assert slope("y ~ t", data) == pytest.approx(3)
    assert list(ols("y ~ .", data).params) == ["Intercept", "x"]


def test_an_index_that_no_longer_fits_its_rows_is_refused():
    with pytest.raises(ValueError, match="reset_index"):
        ols("y ~ t", pa.table(ROWS.rename_axis("t")).slice(10))
    assert ols("y ~ t", pa.table(ROWS.rename_axis("t").reset_index()).slice(10)).summary().n == 50


def test_an_enum_keeps_its_order():
    order = ["c", "a", "b"]
    frame = pl.from_pandas(ROWS).cast({"g": pl.Enum(order)})
    frame.write_parquet("a")
    frame.write_ipc("b")
    relation = duckdb.connect().from_df(ROWS.assign(g=pd.Categorical(ROWS.g, order)))
    for data in ("a", "b", frame.lazy(), relation):
        assert ols("y ~ g", data).levels == {"g": order}


def test_measurements_in_text_can_be_compared_but_make_no_dummies():
    frame = ROWS.assign(dose=[f"{i % 20} mg" for i in N])
    assert len(ols('y ~ I(dose == "5 mg")', frame).params) == 2
    with pytest.raises(ValueError, match=r"dose holds numbers stored as text.*C\(dose\)"):
        ols("y ~ dose", frame)


def test_levels_of_an_index_serve_as_keys():
    assert_expected(ROWS.set_index(["g", "day"]), cluster="g")


def test_durations_count_days_everywhere():
    frame = pd.DataFrame({"y": N * 1.25, "wait": pd.to_timedelta(N * 30, "h")})
    frame.loc[4, "wait"] = pd.NaT
    duckdb.connect().from_df(frame).write_parquet("intervals.parquet")
    assert slope("y ~ wait", "intervals.parquet") == pytest.approx(1)
    for name in MORE_STORES.keys() - {"stata"}:
        assert slope("y ~ wait", MORE_STORES[name](frame)) == pytest.approx(1), name


def test_far_dates_survive_the_old_timestamps_of_parquet():
    days = [dt.datetime(1000 + 150 * i, 1, 1) for i in range(60)]
    table = pa.table({"day": days, "y": [day.toordinal() for day in days]})
    pq.write_table(table, "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert slope("y ~ day", "a") == pytest.approx(1)


def test_unusual_columns_of_frames():
    levels = {"g": ["a", "b", "c"]}
    encoded = pa.table({"y": ROWS.y, "g": pa.array(ROWS.g).dictionary_encode()})
    assert ols("y ~ g", encoded.to_pandas(types_mapper=pd.ArrowDtype)).levels == levels
    objects = pl.DataFrame({"y": N, "g": pl.Series(list(ROWS.g), dtype=pl.Object)})
    assert ols("y ~ g", objects).levels == levels
    with pytest.raises(ValueError, match="collect the frame"):
        ols("y ~ g", objects.lazy())
    wide = pl.DataFrame({"y": 2 * N, "x": N}).cast({"x": pl.Int128})
    assert slope("y ~ x", wide) == pytest.approx(2)
    with pytest.raises(ValueError, match="no name but their address"):
        ols("y ~ g", ROWS.assign(g=[object(), object()] * 30))


@pytest.mark.parametrize(
    ("store", "option"),
    [
        ("pandas", {"sep": ";"}),
        ("pandas", {"decimal": ","}),
        ("dask", {"totals": "drop"}),
        ("parquet", {"encoding": "cp1252"}),
        ("parquet", {"date_format": "%d/%m/%Y"}),
        ("stata", {"skip": 1}),
        ("excel", {"sep": ";"}),
        ("feather", {"sheet": 0}),
    ],
)
def test_an_option_that_cannot_apply_is_refused(store, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.* does not apply"):
        ols("y ~ x + day", MORE_STORES[store](ROWS), **option)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save("a.xlsx")
    return "a.xlsx"


CELLS = [ROWS.columns, *ROWS.itertuples(index=False)]


def test_a_sheet_with_a_title_totals_and_a_note():
    total = [ROWS.y.sum(), ROWS.x.sum(), "Total"]
    path = workbook(a=[[], ["Survey, 2024"], [], *CELLS, total, [], ["Source: the survey"]])
    with pytest.raises(ValueError, match="totals='drop'"):
        ols(FORMULA, path)
    assert_expected(path, totals="drop")
    assert_expected(path, totals="drop", skip=3)


def test_a_sheet_is_chosen_by_name_or_position():
    path = workbook(**{"notes": [["Read me"]], "2024": CELLS})
    for sheet in ("2024", 2024, 1, "1"):
        assert_expected(path, sheet=sheet)
    with pytest.raises(ValueError, match='no sheet 2, only "notes", "2024"'):
        ols(FORMULA, path, sheet=2)
    with pytest.raises(ValueError, match=r"'notes'.*sheet='2024'") as refusal:
        ols(FORMULA, path)
    assert "sep=" not in str(refusal.value)


def test_a_formulas_error_is_not_taken_for_a_gap():
    path = workbook(a=[*CELLS, ["#N/A", *CELLS[1][1:]], ["#DIV/0!", *CELLS[1][1:]]])
    with pytest.raises(ValueError, match="na='#DIV/0!'"):
        ols(FORMULA, path)
    assert_expected(path, na="#DIV/0!")


def test_numbers_and_text_in_one_column_of_a_sheet():
    path = workbook(a=[["x", "y"], [1.125, 2.25], ["2,5", 5], ["1.000", 2000], [1e-12, 2e-12]])
    assert ols("y ~ x", path, decimal=",").params == pytest.approx({"Intercept": 0, "x": 2})


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_and_missing_codes(write):
    is_stata = write is pyreadstat.write_dta
    frame = pd.DataFrame({"y": N % 3 * 2.0, "school": N % 3 + 1, "age": 88 + N % 3})
    frame = frame.astype({"school": object} if is_stata else {})
    frame.loc[0, ["y", "school"]] = [50, "a" if is_stata else 9]
    missing = {"school": ["a" if is_stata else 9]}
    write(
        frame,
        "a",
        variable_value_labels={"school": {1: "low", 2: "mid", 3: "high"}, "age": {90: "90+"}},
        **{"missing_user_values" if is_stata else "missing_ranges": missing},
    )
    expected = {"Intercept": 0, "school[T.mid]": 2, "school[T.high]": 4}
    assert ols("y ~ school", "a").params == pytest.approx(expected)
    assert ols("y ~ school", "a", na=3).levels == {"school": ["low", "mid"]}
    assert slope("school ~ y", "a") == pytest.approx(0.5)
    assert slope("y ~ I(2 * school)", "a") == pytest.approx(1)
    assert list(ols("y ~ age", "a").params) == ["Intercept", "age"]
    assert ols("y ~ C(age)", "a").levels == {"C(age)": ["88", "89", "90+"]}


def test_codes_that_share_a_label_stay_apart():
    labels = {"g": {0: "other", 1: "main", 2: "other"}}
    pyreadstat.write_sav(ROWS.assign(g=N % 3), "a", variable_value_labels=labels)
    assert ols("y ~ g", "a").levels == {"g": ["other (0)", "main", "other (2)"]}


def test_other_formats_are_named():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", ROWS.to_csv())
    ROWS.to_pickle("a.pkl")
    ROWS.to_json("a.json", orient="records", date_format="iso")
    for name, found in {"a.zip": "a zip archive", "a.pkl": "a pickle", "a.json": "JSON"}.items():
        with pytest.raises(ValueError, match=f"{name} is {found}"):
            ols(FORMULA, name)


def test_the_columns_that_leave_no_row_are_named():
    with pytest.raises(ValueError, match="missing value; 'x' is missing in 60"):
        ols(FORMULA, ROWS.assign(x=np.nan, y=ROWS.y.where(N > 0)))
    apart = ROWS.assign(x=ROWS.x.where(N < 20), g=ROWS.g.where(N >= 20))
    with pytest.raises(ValueError, match=r"'x' is missing in 40; 'g' is missing in 20$"):
        ols(FORMULA, apart)
    with pytest.raises(ValueError, match="'x' is missing in 40"):
        ols("y ~ x + g", apart, by="day")


@pytest.mark.parametrize("corner", [0, 27])
def test_merged_cells_stand_for_each_of_their_rows(corner):
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        ROWS[:5].to_excel(book, sheet_name="other")
        nested = ROWS.sort_values(["g", "day"]).set_index(["g", "day", "x"])
        nested.to_excel(book, sheet_name="R&D", startrow=corner, startcol=corner)
    assert openpyxl.load_workbook("a.xlsx")["R&D"].merged_cells.ranges
    assert_expected("a.xlsx", sheet="R&D")


def test_a_compressed_workbook():
    ROWS.to_excel("a.xlsx")
    with pa.output_stream("a.xlsx.lz4", compression="lz4") as file:
        file.write(Path("a.xlsx").read_bytes())
    assert_expected("a.xlsx.lz4")


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_cut_short_or_of_two_tables_is_refused(version):
    pyreadstat.write_xport(ROWS, "a.xpt", file_format_version=version)
    assert_expected("a.xpt")
    whole = Path("a.xpt").read_bytes()
    for data, fault in (whole[:-160], "cut short"), (whole + whole[240:], "several tables"):
        Path("a.xpt").write_bytes(data)
        with pytest.raises(ValueError, match=fault):
            ols("y ~ x", "a.xpt")


@pytest.mark.parametrize(
    ("write", "shown"), [(pyreadstat.write_sav, "TIME8"), (pyreadstat.write_xport, "TIME8.")]
)
def test_times_of_spss_and_sas_are_durations(write, shown):
    write(pd.DataFrame({"y": N / 12, "t": 3600.0 * N}), "a", variable_format={"t": shown})
    assert slope("y ~ t", "a") == pytest.approx(2)


def test_na_finds_a_value_label_where_the_codes_are_used():
    frame = pd.DataFrame({"y": [2, 4, 6, 0], "k": [1, 2, 3, 9]})
    frame.to_stata("a.dta", value_labels={"k": {9: "refused"}})
    assert slope("y ~ k", "a.dta", na="refused") == pytest.approx(2)


def test_durations_in_an_open_document_sheet():
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(kind, key, value):
        return f'<table:table-cell office:value-type="{kind}" office:{key}="{value}"/>'

    rows = row(*(cell("string", "string-value", name) for name in "yt")) + "".join(
        row(cell("float", "value", n / 12), cell("time", "time-value", f"PT{n}H30M00.5S"))
        for n in N
    )
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert slope("y ~ t", "a.ods") == pytest.approx(2)


def test_a_date_format_leaves_the_real_dates_of_a_workbook_alone():
    ROWS.assign(typed=ROWS.day.dt.strftime("%d/%m/%y")).to_excel("a.xlsx")
    assert slope("day ~ typed", "a.xlsx", date_format="%d/%m/%y") == pytest.approx(1)
