"""One grammar reads a cell, wherever it stands."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from gramian import ols
from gramian._readers.cells import Cells, without_marks
from gramian._readers.options import ReadOptions
from gramian._readers.records import Place


def read(*batches, kind=None, **options):
    """The last of these batches of one column."""
    cells = Cells(ReadOptions(**options))
    kind = kind or cells.kind("c", pa.array(batches[0]))
    return [cells.read("c", pa.array(batch), kind, Place("f")) for batch in batches][-1]


NUMBERS = {
    "$1,234.50": 1234.5,
    "-$5": -5,
    "$-5": -5,
    "($7.25)": -7.25,
    "(1,000)": -1000,
    "US$ 3": 3,
    "12 EUR": 12,
    "5%": 0.05,
    "\u22122.5 %": -0.025,
    "1 234": 1234,
    " +1e3 ": 1000,
}


@pytest.mark.parametrize(("cell", "value"), NUMBERS.items())
def test_numbers(cell, value):
    assert read([cell], decimal=".").tolist() == [value]
    assert read(["1.5"], ["2.5", cell]).tolist() == [2.5, value]
    swapped = cell.translate(str.maketrans(".,", ",."))
    assert read([swapped], decimal=",").tolist() == [value]


@pytest.mark.parametrize("cell", ["1_000", "0x1F", "1,23.5", "--1", "(-1)", "$5%", "1 2", "1d3"])
def test_no_numbers(cell):
    with pytest.raises(ValueError, match=r"data row 2.* is not a number"):
        read(["1.5", cell], kind="number", decimal=".")


@pytest.mark.parametrize("other", ["€5", "C$5", "5%"])
def test_a_column_has_one_unit(other):
    with pytest.raises(ValueError, match=r"is not in \$"):
        read(["$4", "7"], [other])


def test_all_files_have_one_currency(tmp_path):
    for name, sign in ("a", "$"), ("b", "£"):
        (tmp_path / f"{name}.csv").write_text(f"x,y\n1,{sign}2\n2,{sign}5\n")
    with pytest.raises(ValueError, match=r"b\.csv, data row 1, column 'y': '£2' is not in \$"):
        ols("y ~ x", tmp_path)


def test_an_ambiguous_mark_far_down_is_refused():
    with pytest.raises(ValueError, match="--decimal"):
        read(["1", "2"], ["1,250"])


def test_marks_match_by_value():
    np.testing.assert_array_equal(read(["-9.0", "-9e0", "9"], na=-9), [np.nan, np.nan, 9])
    assert read(["-9.0", "a"], kind="label", na=-9).codes.tolist() == [-1, 0]
    for array in pa.array([-9, 1]), pa.array([-9.0, 1], "f4"), pa.array(["-9", "a"]):
        for stored in array, array.dictionary_encode():
            assert without_marks(stored, ["?", "-9.0"]).is_null().to_pylist() == [True, False]


TIMES = [datetime(2019, 4, 28, 9, 30) + timedelta(hours=41 * i) for i in range(40)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M", "%Y%m%dT%H%M%S", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M:%S"),
        *("%m/%d/%Y %I:%M %p", "%B %d, %Y %H:%M", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_dates(spelling):
    days = [(time - datetime(1970, 1, 1)) / timedelta(1) for time in TIMES]
    np.testing.assert_allclose(read([f"{time:{spelling}}" for time in TIMES]), days, rtol=1e-14)


@pytest.mark.parametrize(
    "spelling", ["%y-%m-%d", "%d.%m.%y", "%d %b %y", "%b-%y", "%m/%Y", "%d%b%y:%H"]
)
def test_doubtful_dates_need_their_format(spelling):
    cells = [f"{time.date():{spelling}}".upper() for time in TIMES]
    with pytest.raises(ValueError, match="--date-format"):
        read(cells)
    days = [(datetime.strptime(cell, spelling) - datetime(1970, 1, 1)).days for cell in cells]
    assert read(cells, date_format=spelling).tolist() == days


@pytest.mark.parametrize(
    "spelling", ["%Y年%m月%d日", "%d. März %Y", "%d janv. %Y", "%d de enero de %Y", "%d%b%Y:%H:%M"]
)
def test_dates_in_an_unknown_spelling_are_no_labels(spelling):
    cells = [f"{time:{spelling}}" for time in TIMES[:3]]
    with pytest.raises(ValueError, match="--date-format"):
        read(cells)
    days = [(datetime.strptime(c, spelling) - datetime(1970, 1, 1)) / timedelta(1) for c in cells]
    np.testing.assert_allclose(read(cells, date_format=spelling), days, rtol=1e-14)


@pytest.mark.parametrize("spelling", ["2024m{:02}", "2024-W{:02}"])
def test_many_periods_are_no_labels(spelling):
    with pytest.raises(ValueError, match=r"C\(\)"):
        read([spelling.format(n) for n in range(1, 14)])


def test_a_format_makes_dates_of_digits_only_where_they_are_dates():
    assert read(["19700103"], date_format="%Y%m%d").tolist() == [2]
    assert read(["199911", "123411"], date_format="%Y%m%d").tolist() == [199911, 123411]
    assert read(["1999"], date_format="%Y").tolist() == [1999]


def test_the_order_of_day_and_month_holds_for_the_whole_column():
    assert read(["13/01/1970"], ["02/01/1970"]).tolist() == [1]
    with pytest.raises(ValueError, match="'01/13/1970' is not a date"):
        read(["13/01/1970"], ["01/13/1970"])


@pytest.mark.parametrize(
    "labels", [["1-5", "6-10", "18-24"], ["Jan", "May"], ["1/2", "3/4"], ["T1", "T2"], ["1st"]]
)
def test_labels_that_resemble_dates(labels):
    assert read(labels).names == labels


@pytest.mark.parametrize("labels", [["007", "7"], ["250.00", "250.01"], ["1,000", "1", "500"]])
def test_labels_stay_as_written(labels):
    assert read(labels, kind="label").names == labels


@pytest.mark.parametrize(("first", "second"), [("3", "3.0"), ("3.0", "3"), ("2.5", "2.50")])
def test_two_spellings_of_a_label_are_refused_and_a_frame_keeps_them(first, second):
    with pytest.raises(ValueError, match=f"'{second}' is also spelled '{first}'"):
        read([first], [second], kind="label")
    assert len(ols("y ~ C(g)", {"y": [1, 2, 4], "g": [first, second, first]}).params) == 2


def test_na_alone_may_be_a_label():
    with pytest.raises(ValueError, match="--na"):
        read(["NA"], kind="label")
    assert read(["NA"], kind="label", na="").names == ["NA"]
    assert read(["north"], ["NA"]).codes.tolist() == [-1]
