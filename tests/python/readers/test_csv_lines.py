"""Every line of a CSV file is the header, a row, blank or a note, and totals are no rows."""

import ast
import csv
import io
import re

import numpy as np
import pytest

from gramian import load, ols
from gramian._readers.csv import file, splitting
from gramian._readers.opening import open_source

RNG = np.random.default_rng(3)
STOCK, SALES = RNG.integers(10, 99, (2, 48)).tolist()
HEADER = "shop,stock,sales\n"
LINES = [f"s{i},{a},{b}\n" for i, (a, b) in enumerate(zip(STOCK, SALES, strict=True))]
ROWS, EARLY, LATE = "".join(LINES), "".join(LINES[:20]), "".join(LINES[20:])


def total(label, rows=slice(None)):
    return f"{label},{sum(STOCK[rows])},{sum(SALES[rows])}\n"


@pytest.fixture(params=[None, 97], ids=["whole", "in chunks"])
def read(request, tmp_path, monkeypatch):
    """Gives the sales in a file and the number of lines skipped."""
    if request.param:
        monkeypatch.setattr(file, "_MAX_CHUNK", request.param)
        monkeypatch.setattr(splitting, "_MIN_CHUNK", request.param)

    def read(text, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        kinds = {"stock": "number", "sales": "number"}
        batches = list(open_source(tmp_path / "a.csv", options).batches(kinds))
        sales = np.concatenate([batch.columns["sales"] for batch in batches])
        return sales.tolist(), sum(batch.skipped for batch in batches)

    return read


NOTES = {
    "none": (HEADER + ROWS, 0),
    "title with an open quote": ('"Shops, 2021\n\n' + HEADER + ROWS, 1),
    "title and rows that end differently": ("Shops\r" + (HEADER + ROWS).replace("\n", "\r\n"), 1),
    "header of two lines": ('"the\r\nshop",stock,sales\n' + ROWS, 0),
    "questions and units": (HEADER + "Which?,How many?,How much?\n\n,boxes,kg\n" + ROWS, 2),
    "footer": (HEADER + ROWS + "Figures are provisional.\n(48 rows)\n", 2),
    "word below a gap": (HEADER + ROWS + "\nEnd\n", 1),
    "padded footer": (HEADER + ROWS + ",,\n* not yet audited,,\n", 1),
    "footer that splits like a row": (HEADER + ROWS + "Source: ledger, 2020, 2021\n", 1),
    "footer of two lines": (HEADER + ROWS + '"Note: some shops\nwere shut",,\n', 1),
    "numbered columns": (HEADER + "(1),(2),(3)\n" + ROWS, 1),
    "carriage returns": ((HEADER + ROWS + "Source: ledger\n").replace("\n", "\r"), 1),
    "doubled carriage returns": ((HEADER + ROWS).replace("\n", "\r\r\n"), 0),
    "row names": ('"stock" "sales"\n'.replace(" ", ",") + re.sub(r"(s\d+)", r'"\1"', ROWS), 0),
    "comment and rule below the header": (HEADER + "# in boxes\n---+---\n" + ROWS, 2),
    "inch marks": (HEADER + ROWS.replace("s", '5" s') + "Source: ledger\n", 1),
    "huge last cell": (HEADER + ROWS.replace("s47", "s" * 200_000), 0),
    "blank lines": (HEADER + EARLY + "\n  \n,\n,,\n" + LATE, 0),
    "header repeated": (HEADER + EARLY + "\ufeff" + HEADER + LATE, 0),
}


@pytest.mark.parametrize(("text", "notes"), NOTES.values(), ids=NOTES)
def test_notes_are_skipped_and_counted(text, notes, read):
    assert read(text) == (SALES, notes)


CURED = {
    "same header below a gap": (HEADER + ROWS + "\n" + HEADER + EARLY, "line 51 heads a second"),
    "titled": (HEADER + ROWS + "Last year,,\n" + HEADER + EARLY, "line 51 heads a second"),
    "another header": (HEADER + ROWS + ",,\ntown,men,women\n" + EARLY, "line 51 heads a second"),
    "years for a header": (HEADER + ROWS + "\nBy year,,\ntown,2020,2021\na,1,2\n", "line 52 heads"),
    "years and no title": (HEADER + ROWS + "\n,2020,2021\na,1,2\n", "line 51 heads"),
    "years and no gap": (HEADER + ROWS + "shop,2015,2020\na,1,2\n", "line 50 heads"),
    "a title and no header": (HEADER + ROWS + "\nLast year,,\n" + EARLY, "line 52 heads"),
    "no gap": (HEADER + ROWS + "town,men,women\n" + EARLY, "data row 49.*'men' is not a number"),
    "narrower": (HEADER + ROWS + "\ntown,men\n" + "a,1\n" * 40, "line 51 has fewer"),
    "wider": (HEADER + ROWS + "\ntown,a,b,c\n" + "a,1,2,3\n" * 40, "line 51 has more"),
    "cut in a number": (HEADER + ROWS + "s48,1", "line 50 has fewer"),
    "cut in a label": (HEADER + ROWS + "s4", "line 50 has fewer"),
    "rows above the header": (EARLY + HEADER + ROWS, "above the header on line 21"),
    "total first": (HEADER + total("Total") + ROWS, "line 2 looks like totals"),
    "unlabelled total first": (HEADER + total("All") + ROWS, "data row 1 looks like totals"),
    "unlabelled total within": (HEADER + EARLY + total("World") + LATE, "data row 21 looks like"),
    "total and a note": (HEADER + ROWS + total("") + "Source: ledger\n", "data row 49 looks like"),
    "total and average": (HEADER + ROWS + total("TOTAL:") + "Average,5,5\n", "line 50 looks like"),
    "subtotals": (
        HEADER + EARLY + total("A Total", slice(20)) + LATE + total("B Total", slice(20, None)),
        "line 22 looks like totals",
    ),
}


@pytest.mark.parametrize(("text", "message"), CURED.values(), ids=CURED)
def test_the_option_that_an_error_suggests_reads_the_table(text, message, read):
    with pytest.raises(ValueError, match=message) as error:
        read(text)
    name, value = re.search(r"pass (?!na)(\w+)=(\S+)", str(error.value)).groups()
    assert read(text, **{name: ast.literal_eval(value)})[0] == SALES


EAST, WEST = total("east", slice(20)), total("west", slice(20, None))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (EARLY + EAST + LATE, 21),
        (EAST + EARLY + WEST + LATE, 1),
        (total("all") + EAST + EARLY + WEST + LATE, 2),
        (total("all") + EARLY + EAST + LATE + WEST, 22),
    ],
    ids=["below", "above", "above, with a total", "below, with a total"],
)
def test_a_subtotal_without_a_label_is_refused_unless_kept(text, row, tmp_path):
    (path := tmp_path / "a.csv").write_text(HEADER + text)
    for totals in None, "drop":
        with pytest.raises(ValueError, match=rf"data row {row} looks like a subtotal.*'keep'"):
            ols("sales ~ stock", path, totals=totals)
    assert ols("sales ~ stock", path, totals="keep").summary().n == text.count("\n")


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize("sizes", [(1, 9, 9), (2, 9, 9), (2,) * 9, (6000, 9000, 7000)], ids=str)
def test_subtotals_are_noticed_in_groups_of_any_size(sizes, on_top, tmp_path):
    rng, lines = np.random.default_rng(5), []
    for size in sizes:
        group = rng.integers(100, 9999, (size, 2)).tolist()
        group.insert(0 if on_top else size, np.sum(group, axis=0))
        lines += [f"a,{stock},{sales}\n" for stock, sales in group]
    (path := tmp_path / "a.csv").write_text(HEADER + "".join(lines))
    with pytest.raises(ValueError, match="looks like a subtotal"):
        ols("sales ~ stock", path)


@pytest.mark.parametrize("values", [range(1950, 2000), np.arange(9e4, 9e4 + 5, 0.125)])
def test_values_that_change_slowly_are_no_subtotals(values, read):
    assert read(HEADER + "".join(f"a,{value},{value}\n" for value in values))[0] == list(values)


def test_random_walks_meet_no_subtotal(tmp_path):
    rng = np.random.default_rng(2)
    for _ in range(20):
        values, header = rng.normal(size=(300, 16)), ",".join("yabcdefghijklmno")
        np.savetxt(tmp_path / "a.csv", values, "%.2f", ",", header=header, comments="")
        assert ols("y ~ .", tmp_path / "a.csv").summary().n == 300


def test_years_below_a_gap_are_a_row_where_the_columns_hold_years(read):
    assert read(HEADER + "a,1990,1995\n" * 20 + "\nb,2020,2021\n")[0] == [1995] * 20 + [2021]


def test_a_mark_below_whole_numbers_is_still_ambiguous(read):
    with pytest.raises(ValueError, match=r"data row 961.*--decimal"):
        read((HEADER + ROWS * 20 + "a,1,1.250\n").replace(",", ";"))


@pytest.mark.parametrize(
    "values",
    [[1, 0, 1, 1, 2, 1, 1, 7], [100, 200, 100, 200, 600], [0.5] * 6 + [3], 2 ** np.arange(30)],
    ids=["small counts", "round numbers", "halves", "doubling"],
)
def test_a_sum_by_chance_is_no_total(values, read):
    text = "".join(f"Total Eclipse {i},{i},{value}\n" for i, value in enumerate(values))
    assert read(HEADER + text) == (list(values), 0)


@pytest.mark.parametrize("end", ["", 's,1,2,"b"\n'])
def test_an_open_quote_in_an_unused_column_swallows_no_rows(end, read):
    rows = ROWS.replace("\n", ",a\n").replace(",a\n", ',"a\n', 1)
    with pytest.raises(ValueError, match=r"quote that is not closed.*'s0,"):
        read("shop,stock,sales,remark\n" + rows + end)


@pytest.mark.parametrize("seed", range(5))
def test_whatever_python_writes_is_read_back(seed, read):
    rng, text = np.random.default_rng(seed), io.StringIO()
    remarks = ["".join(rng.choice(list('ab ,"\n'), rng.integers(40))) for _ in SALES]
    csv.writer(text).writerows(
        [("stock", "remark", "sales"), *zip(STOCK, remarks, SALES, strict=True)]
    )
    assert read(text.getvalue()) == (SALES, 0)


def test_predictions_leave_out_notes_and_blank_lines(tmp_path):
    model = ols("sales ~ stock", {"stock": [1, 2, 3], "sales": [2, 4, 6]})
    (tmp_path / "a.csv").write_text(
        "Shops\nshop,stock\na,5\n\n \nb,6,\nOld Town Hall,\n\nThe end\n"
    )
    np.testing.assert_allclose(model.predict(tmp_path / "a.csv"), [10, 12, np.nan])


def test_the_summary_counts_the_notes_of_all_files(tmp_path):
    (tmp_path / "a.csv").write_text("Shops\n" + HEADER + EARLY + "Source: ledger\n")
    (tmp_path / "b.csv").write_text(HEADER + LATE + total("Total", slice(20, None)))
    model = ols("sales ~ stock", tmp_path, cov="HC1", totals="drop")
    model.save(tmp_path / "a.gram")
    for same in model, load(tmp_path / "a.gram"):
        assert "Skipped 3 lines" in str(same.summary())


@pytest.mark.parametrize("blank", ["", "\n", ",\n"])
def test_a_row_of_missing_values_is_dropped_and_a_blank_one_is_no_row(blank, tmp_path):
    (tmp_path / "a.csv").write_text(f"y,x\n1,2\nNA,NA\n{blank}2,5\n4,6\n")
    assert ols("y ~ x", tmp_path).summary().n_dropped == 1


def test_the_columns_that_leave_no_row_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("y,x,z\n1,2,\n2,NA,\n")
    with pytest.raises(ValueError, match=r"'z' is missing in 2; 'x' is missing in 1$"):
        ols("y ~ x + z", tmp_path)
