"""Files as people save them give the clean file's answer, or a message that names the cause."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from gramian import ols
from houses import assert_params, make_houses, reference

FORMULA = "price ~ area + C(rooms) + district + garden + sold"
HOUSES = make_houses(60)
DAYS = HOUSES.assign(sold=(HOUSES.sold - pd.Timestamp(0)).dt.days)
EXPECTED = reference(FORMULA, DAYS).params


def text(frame=HOUSES, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n", **options})


def with_line(position, line, original=None):
    lines = (original or text()).splitlines(keepends=True)
    lines.insert(position, line + "\n")
    return "".join(lines)


def with_cell(column, value, row=4):
    frame = HOUSES.astype({column: object})
    frame.loc[row, column] = value
    return text(frame)


def grouped(marks, **options):
    spell = lambda value: f"{value:,.2f}".translate(str.maketrans(",.", marks))  # noqa: E731
    return text(float_format=spell, **options)


def totals(label):
    return text() + f"{label},{HOUSES.price.sum():.2f},{HOUSES.area.sum():.2f},3,north,,true,,,\n"


@pytest.fixture
def fit(tmp_path):
    def fit(content, formula=FORMULA, **options):
        path = tmp_path / "houses.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ols(formula, path, **options)

    return fit


SAME = {
    "clean": text(),
    "gzip": gzip.compress(text().encode()),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "byte-order mark": "\ufeff" + text(HOUSES.drop(columns="id"), quoting=csv.QUOTE_ALL),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 20),
    "no last line end": text().rstrip(),
    "blank rows": with_line(9, "") + "\n\n",
    "a row of spaces": with_line(9, "   "),
    "rows of separators": text() + ",,,,,,,,,\n" * 2,
    "header in capitals": text(HOUSES.rename(columns=lambda name: f" {name.upper()} ")),
    "spaces after separators": text().replace(",", ", "),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separator in the header alone": text().replace("\n", ",\n", 1),
    "trailing separators below the header": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": "House price report, by area\n\n" + text(),
    "padded title": "price,,,,,,,,,\nin EUR,,,,,,,,,\n" + text(),
    "separator line": "sep=;\n" + text(sep=";"),
    "units row": with_line(1, ",EUR,m²,,,,,date,,"),
    "header repeated": text(HOUSES[:30]) + text(HOUSES[30:]),
    "columns reversed": text(HOUSES.iloc[:, ::-1]),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands commas": grouped(",."),
    "thousands points": grouped(".,", sep=";"),
    "thousands spaces": grouped("\u00a0,", sep=";"),
    "thousands apostrophes": grouped("'.", sep=";"),
    "exponents": text(float_format="%.10e"),
    "whole numbers with a point": text(HOUSES.astype({"rooms": float})),
    "booleans in capitals": text().replace("True", "TRUE").replace("False", "false"),
    "accents decomposed": text().replace("ü", "u\u0308", 3),
    "day first": text(date_format="%d/%m/%Y"),
    "month first": text(date_format="%m/%d/%Y"),
    "dates with dots": text(date_format="%d.%m.%Y"),
    "month names": text(date_format="%d %b %Y"),
    "year first with slashes": text(date_format="%Y/%m/%d"),
    "twelve-hour clock": text(date_format="%m/%d/%Y 12:00 AM"),
    "months in capitals": text(date_format="%d-%b-%Y").replace("Jan", "JAN"),
    "Stata's dates": text(date_format="%d%b%Y"),
    "dollars": text(float_format=lambda value: f"${value:,.2f}"),
    "euros": text(sep=";", float_format=lambda value: f"{value:.2f} €".replace(".", ",")),
    "a stray trailing separator": text().replace("\n9,", ",\n9,"),
    "quotes after spaces": text().replace(",north", ', "north"'),
    "signs for units": with_line(1, "-,$,m²,-,,,,,,"),
    "times with an offset": text(date_format="%Y-%m-%dT02:00:00+02:00"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_files_answer(content, fit):
    model = fit(content)
    assert_params(model, EXPECTED)
    assert (model.summary().n, model.summary().n_dropped) == (60, 0)


SETTLED = {
    "cp1252": (text().encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "utf-16": (text(sep="\t").encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "odd separator": (text(sep="~"), "--sep", {"sep": "~"}),
    "long preamble": ("a note\n" * 150 + text(), "--skip", {"skip": 150}),
    "labelled totals": (totals("Total"), "--totals", {"totals": "drop"}),
    "unlabelled totals": (totals(""), "'price' is the sum.*--totals", {"totals": "drop"}),
    "two-digit year": (text(date_format="%m/%d/%y"), "--date-format", {"date_format": "%m/%d/%y"}),
    "separator beyond ASCII": (text(sep="§"), "--sep", {"sep": "§"}),
    "spreadsheet's error": (text() + "61,#DIV/0!,1,3,north,,,,,\n", "--na", {"na": "#DIV/0!"}),
    "odd missing marker": (text() + "61,?,1,3,north,,,,,\n", "--na", {"na": "?"}),
}


@pytest.mark.parametrize(("content", "message", "options"), SETTLED.values(), ids=SETTLED)
def test_names_the_option_that_settles_it(content, message, options, fit):
    with pytest.raises(ValueError, match=message):
        fit(content)
    assert_params(fit(content, **options), EXPECTED)


def test_dropping_totals_spares_a_file_without_them(fit):
    assert_params(fit(text(), totals="drop"), EXPECTED)


@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_a_mark_are_ambiguous(mark, fit):
    content = "y;x\n1,000;1\n2,000;2\n3,000;3\n".replace(",", mark)
    with pytest.raises(ValueError, match=r"data row 1, column 'y'.*--decimal"):
        fit(content, "y ~ 0 + x")
    assert fit(content, "y ~ 0 + x", decimal=mark).params == {"x": 1}
    assert fit(content, "y ~ 0 + x", decimal=".,".replace(mark, "")).params == {"x": 1000}


def test_day_and_month_may_be_ambiguous(fit):
    content = "y,day\n1,01/02/2024\n2,02/02/2024\n4,04/02/2024\n"
    with pytest.raises(ValueError, match=r"'01/02/2024'.*--date-format"):
        fit(content, "y ~ day")
    assert fit(content, "y ~ day", date_format="%d/%m/%Y").params["day"] == pytest.approx(1)


def test_na_among_country_codes_is_ambiguous(fit):
    content = "y,country\n1,DE\n3,DE\n5,NA\n7,NA\n2,ZA\n"
    with pytest.raises(ValueError, match=r"data row 3.*--na"):
        fit(content, "y ~ country")
    assert fit(content, "y ~ country", na="").levels == {"country": ["DE", "NA", "ZA"]}
    assert fit(content, "y ~ country", na="NA").levels == {"country": ["DE", "ZA"]}


@pytest.mark.parametrize("column", ["area", "district", "sold", "garden", "rooms"])
@pytest.mark.parametrize("marker", ["", "NA", " n/a"])
def test_missing_values_drop_their_row(column, marker, fit):
    model = fit(with_cell(column, marker))
    assert_params(model, reference(FORMULA, DAYS.drop(4)).params)
    assert model.summary().n_dropped == 1


REFUSED = {
    "stray word": (with_cell("area", "big"), "houses.csv, data row 5, column 'area': 'big'"),
    "word in the first row": (with_cell("area", "big", 0), "data row 1, column 'area': 'big'"),
    "mostly one word": (
        text(HOUSES.assign(area=HOUSES.area.astype(object).mask(HOUSES.id > 9, "-"))),
        "'-' is not a number",
    ),
    "unknown date spelling": (text(date_format="%d/%m/%Y at noon"), "--date-format"),
    "one decimal comma": (with_cell("area", "12,5"), "'12,5' is not a number.*--decimal"),
    "infinity": (with_cell("area", "inf"), "area is infinite in .*data row 5"),
    "units in cells": (text(float_format="%.2f kg"), "kg' is not a number; write it as a plain"),
    "impossible date": (with_cell("sold", "2023-02-30"), "'2023-02-30' is not a date"),
    "level in another case": (with_cell("district", "North"), '"North", "north".*C\\(district\\)'),
    "unquoted separator": (with_line(3, "1,1,200.5,9,3,north,gas,true,,1,1"), "line 4 has more"),
    "cut short": (text()[:-20], "line 61 has fewer"),
    "gzip cut short": (gzip.compress(text().encode())[:-50], "cut short"),
    "open quote": (with_line(3, '1,2,3,3,"north,gas,true,,1,1'), "quote"),
    "two columns of one name": (text().replace("street", "area"), "2 columns named 'area'"),
    "no header": (text(header=False), "no (column|header)"),
    "header only": (text(HOUSES[:0]), "no rows"),
    "empty": ("", "is empty"),
    "workbook": (b"PK\x03\x04", "Excel"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_is_refused_with_its_cause(content, message, fit):
    with pytest.raises(ValueError, match=message):
        fit(content)


ROWS = 1_000_000


def test_surprises_after_a_million_rows(fit):
    start = "y,x\n" + "2,1\n4,2\n" * (ROWS // 2)
    model = fit(start + '5,2.5\r\n  \n"2,001",1000.5\n', "y ~ x")
    assert model.summary().n == ROWS + 2
    assert_params(model, {"Intercept": 0, "x": 2})
    with pytest.raises(ValueError, match=f"data row {ROWS + 1}, column 'x': 'oops'"):
        fit(start + "5,oops\n", "y ~ x")
    with pytest.raises(ValueError, match="totals"):
        fit(start + f"{3 * ROWS},{1.5 * ROWS}\n", "y ~ x")
    with pytest.raises(ValueError, match="cut short"):
        fit(gzip.compress(start.encode(), 1)[:-200], "y ~ x")
    with pytest.raises(ValueError, match="damaged"):
        fit(gzip.compress((start + "6,3\n").encode(), 0).replace(b"6,3", b"9,3"), "y ~ x")
    with pytest.raises(ValueError, match="--encoding"):
        fit(start.encode() + b"5,\xe9\n", "y ~ x")


def test_a_column_that_starts_empty_takes_its_kind_from_further_down(fit):
    model = fit("y,g\n" + "9,\n" * 3000 + "1,a\n3,a\n5,b\n", "y ~ g")
    assert_params(model, {"Intercept": 2, "g[T.b]": 3})


def test_codes_in_c_keep_their_leading_zeros(fit):
    model = fit("y,zip\n1,01234\n2,1234\n3,01234\n4,K1A\n", "y ~ C(zip)")
    assert model.levels == {"C(zip)": ["01234", "1234", "K1A"]}


def test_dot_skips_an_unnamed_index_and_a_response_in_another_case(fit):
    content = HOUSES[["price", "area"]].rename(columns={"price": "Price"}).to_csv()
    assert_params(fit(content, "price ~ ."), reference("price ~ area", HOUSES).params)


def test_predict_gives_one_row_for_each_row_of_a_file(tmp_path):
    path = tmp_path / "new.csv"
    model = ols("y ~ x", {"x": [1, 2, 3], "y": [15, 20, 25]})
    path.write_text("name,x\na,4\nb,NA\n,\nTotal,4\n")
    np.testing.assert_allclose(model.predict(path), [30, np.nan, np.nan, 30])
    path.write_text("x\n4\n\n5\n")
    np.testing.assert_allclose(model.predict(path), [30, np.nan, 35])
