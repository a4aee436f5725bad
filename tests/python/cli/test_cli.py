import csv
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramian
from gramian.cli import main
from houses import make_houses, reference

FORMULA = "price ~ area + district"
HOUSES = make_houses().sort_values("district", ignore_index=True)
EXPECTED = reference(FORMULA, HOUSES)
COMMAND = [sys.executable, "-m", "gramian"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside houses.csv, and returns its output once its status is as expected."""
    monkeypatch.chdir(tmp_path)
    HOUSES.to_csv("houses.csv", index=False)

    def run(*arguments, fails=False):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        assert not (fails and out)
        return err if fails else out

    return run


def test_fit_prints_the_table(run):
    out = run("fit", FORMULA, "houses.csv")
    line = next(line for line in out.splitlines() if line.startswith("district[T.north]"))
    coef, error = map(float, line.split()[1:3])
    assert coef == pytest.approx(EXPECTED.params["district[T.north]"], rel=1e-5)
    assert error == pytest.approx(EXPECTED.bse["district[T.north]"], rel=1e-5)


def test_json_holds_every_digit_and_options_may_come_first(run):
    report = json.loads(run("fit", FORMULA, "--cluster", "street", "--json", "houses.csv"))
    peer = reference(FORMULA, HOUSES, cov_type="cluster", cov_kwds={"groups": HOUSES.street})
    np.testing.assert_allclose(report["std_err"], peer.bse[report["names"]], rtol=1e-10)
    np.testing.assert_allclose(report["conf_int"], peer.conf_int().loc[report["names"]])
    assert (report["formula"], report["n"], report["clusters"]) == (FORMULA, 120, [15])


@pytest.mark.filterwarnings("always::gramian.CollinearWarning")
def test_json_has_null_for_what_is_undefined_and_warnings_take_one_line(run, capsys):
    assert main(["fit", "price ~ area + I(2 * area)", "houses.csv", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out, parse_constant=pytest.fail)["std_err"][2] is None
    assert err.startswith('gramian: warning: "I(2 * area)" is collinear')
    assert err.count("\n") == 1


def test_csv_options_reach_the_reader(run):
    Path("odd.csv").write_bytes(
        "y\tday\tä\n1,000\t01/02/2024\t1\n?\t01/02/2024\t1\n3,000\t03/02/2024\t1\n".encode("cp1252")
    )
    options = ["--sep", "\\t", "--decimal", ",", "--encoding", "cp1252", "--skip", "0", "--na", "?"]
    report = json.loads(
        run("fit", "y ~ day", "odd.csv", *options, "--date-format", "%d/%m/%Y", "--json")
    )
    assert (report["coef"][1], report["n_dropped"]) == (pytest.approx(1), 1)


def test_save_merge_and_predict(run):
    for name, part in [("year", HOUSES[40:]), ("day", HOUSES[:40])]:
        part.to_csv(f"{name}.csv")
        run("fit", FORMULA, f"{name}.csv", "--save", f"{name}.gram")
    assert "n = 120" in run("merge", "year.gram", "day.gram", "-o", "year.gram")
    HOUSES.assign(area=HOUSES.area.mask(HOUSES.index == 1)).to_csv("new.csv")
    expected = EXPECTED.get_prediction().summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    expected.iloc[1] = np.nan
    printed = pd.read_csv(io.StringIO(run("predict", "year.gram", "new.csv")))
    np.testing.assert_allclose(printed["prediction"], expected["mean"])
    lines = run("predict", "year.gram", "new.csv", "--interval", "prediction", "--json")
    np.testing.assert_allclose(pd.read_json(io.StringIO(lines), lines=True), expected)


def test_predict_and_merge_take_a_saved_regressor(run):
    for name, part in [("a", HOUSES[:50]), ("b", HOUSES[50:])]:
        gramian.Regressor().fit(part[["rooms", "garden"]], part.price).save(name)
    run("merge", "a", "b", "-o", "both")
    printed = pd.read_csv(io.StringIO(run("predict", "both", "houses.csv")))
    np.testing.assert_allclose(
        printed["prediction"], reference("price ~ rooms + garden", HOUSES).fittedvalues
    )
    run("fit", FORMULA, "houses.csv", "--save", "formula")
    assert "a and formula: can only merge" in run("merge", "a", "formula", "-o", "c", fails=True)


def test_by_prints_csv_in_which_keys_stay_text(run):
    HOUSES.replace({"gas": "=1+1"}).to_csv("houses.csv")
    table = pd.read_csv(io.StringIO(run("fit", "price ~ area", "houses.csv", "--by", "heating")))
    assert table.heating.tolist() == ["'=1+1", "'=1+1", "oil", "oil"]
    expected = reference("price ~ area", HOUSES[HOUSES.heating == "oil"]).params
    np.testing.assert_allclose(table.coef[2:], expected)
    records = json.loads(run("fit", "price ~ area", "houses.csv", "--by", "heating", "--json"))
    assert records[0]["heating"] == "=1+1"


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        *((key, key) for key in ["b\r=1", "b\n=1", 'b",=1', "b;=1", "b\t=1", "'b", "größe"]),
        *((key, f"'{key}") for key in [" =1", "\n@a", "\rb", "'=1", "-1+a"]),
    ],
)
def test_keys_and_names_stay_in_their_cells(key, shown, run):
    frame = HOUSES.assign(**{key: HOUSES.heating.replace({"gas": key})})
    frame.to_parquet("t.parquet")
    out = run("fit", "price ~ area", "t.parquet", f"--by={key}")
    rows = cells(out)
    assert sorted(row[0] for row in rows) == sorted([shown] * 3 + ["oil"] * 2)
    assert len(set(map(len, rows))) == 1
    assert out.startswith('"') == any(separator in key for separator in ",;\t\r\n")

    targets = pd.DataFrame({key: HOUSES.price, "rent": HOUSES.area})
    gramian.Regressor().fit(HOUSES[["rooms"]], targets).save("model")
    header, *rows = cells(run("predict", "model", "houses.csv"))
    assert (header, len(rows)) == ([f"prediction of {key}", "prediction of rent"], 120)


@pytest.mark.parametrize("formula", ["price ~ area", FORMULA])
def test_plot_writes_a_picture(formula, run):
    run("fit", formula, "houses.csv", "--plot", "fit.png")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["fit.png", "fit.svg", "fit.pdf"])
def test_a_picture_and_a_model_replace_earlier_ones(name, run):
    for formula in ["price ~ rooms", "price ~ area"]:
        run("fit", formula, "houses.csv", "--plot", name, "--save", "model")
    assert gramian.load("model").formula == "price ~ area"


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", FORMULA, "houses.csv", "--save", "houses.csv"],
        ["fit", FORMULA, "nothing.csv", "--save", "houses.csv"],
        ["fit", FORMULA, "*.csv", "--save", "link.png"],
        ["fit", FORMULA, "*.csv", "--plot", "link.png"],
        ["merge", "nothing", "-o", "houses.csv"],
    ],
)
def test_data_is_never_replaced_and_that_is_said_before_the_work(arguments, run):
    before = Path("houses.csv").read_bytes()
    os.link("houses.csv", "link.png")
    assert "so it is not replaced" in run(*arguments, fails=True)
    assert Path("houses.csv").read_bytes() == Path("link.png").read_bytes() == before


def test_no_model_is_merged_twice(run):
    for name in "ab":
        run("fit", FORMULA, "houses.csv", "--save", name)
    Path("copy").write_bytes(Path("a").read_bytes())
    assert "n = 240" in run("merge", "a", "b", "-o", "both")
    for models in [["a", "./a"], ["a", "b", "copy"], ["both", "b"]]:
        assert "pass --allow-repeats" in run("merge", *models, "-o", "both", fails=True)
    assert gramian.load("both").summary().n == 240
    assert "n = 360" in run("merge", "both", "b", "-o", "both", "--allow-repeats")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit"], "required: FORMULA"),
        (["fits"], "invalid choice"),
        (["fit", FORMULA, "houses.csv", "--covv"], "unknown argument --covv"),
        (["fit", FORMULA, "nothing.csv"], "no file matches nothing.csv"),
        (["fit", "price ~ arae", "houses.csv"], "did you mean area?"),
        (["fit", "price ~\n(area", "houses.csv"], "cannot read the formula"),
        (["fit", FORMULA, "houses.csv", "--level", "95"], "between 0 and 1"),
        (["fit", FORMULA, "houses.csv", "--level", "0.05"], "pass --level 0.95"),
        (["fit", FORMULA, "houses.csv", "--save", "no/where"], "folder that does not exist"),
        (["fit", FORMULA, "houses.csv", "--plot", "fit.xyz"], "end its name in .png"),
        (["fit", FORMULA, "houses.csv", "--by", "rooms", "--save", "m"], "cannot take --save"),
        (["fit", FORMULA, "houses.csv", "--save", "m.png", "--plot", "./m.png"], "a file each"),
        (["predict", "houses.csv", "houses.csv"], "not a gramian model"),
        (["predict", "nothing", "houses.csv"], "nothing: No such file"),
    ],
)
def test_errors_take_one_line(arguments, message, run):
    err = run(*arguments, fails=True)
    assert err.startswith("gramian: error: ")
    assert message in err
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("command", "word"),
    [("fit", "--cluster"), ("predict", "--interval"), ("merge", "--output"), ("demo", "worked")],
)
def test_help(command, word, run):
    assert word in run(command, "--help")
    assert command in run()


def test_standard_input_serves_two_passes_and_leaves_no_file(tmp_path):
    result = subprocess.run(
        [*COMMAND, "fit", FORMULA, "--cov", "HC3", "--json"],
        input=gzip.compress(HOUSES.to_csv().encode()),
        capture_output=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    )
    assert (result.returncode, result.stderr) == (0, b"")
    np.testing.assert_allclose(
        json.loads(result.stdout)["std_err"], EXPECTED.HC3_se.iloc[[0, 4, 1, 2, 3]]
    )
    assert not list(tmp_path.iterdir())


def test_a_reader_that_leaves_early_causes_no_traceback(run):
    run("fit", "price ~ area", "houses.csv", "--save", "model")
    Path("new.csv").write_text("area\n" + "1.5\n" * 600_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "model", "new.csv"], **pipes) as process:
        assert process.stdout.readline().strip() == b"prediction"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_show_prints_saved_models_in_each_format(run):
    table = run("fit", FORMULA, "houses.csv", "--save", "full.gram")
    run("fit", "price ~ area", "houses.csv", "--save", "small.gram")
    assert run("show", "full.gram") == table
    models = {name: gramian.load(f"{name}.gram") for name in ("small", "full")}
    both, files = gramian.compare(models, keep="area"), ["small.gram", "full.gram"]
    for name, text in {
        "text": both,
        "latex": both.to_latex(),
        "markdown": both.to_markdown(),
    }.items():
        assert run("show", *files, "--keep", "area", "--format", name) == f"{text}\n"
    frame = pd.read_csv(io.StringIO(run("show", *files, "--format", "csv")), index_col=[0, 1])
    assert frame.loc[("area", "std_err"), "full"] == pytest.approx(EXPECTED.bse["area"], rel=1e-12)
    assert len(json.loads(run("show", *files, "--json"))) == 2


def test_fit_takes_a_format(run):
    frame = pd.read_csv(io.StringIO(run("fit", FORMULA, "houses.csv", "--format", "csv")))
    np.testing.assert_allclose(frame["coef"], EXPECTED.params[frame["name"]], rtol=1e-12)
    groups = run("fit", "price ~ area", "houses.csv", "--by", "district", "--format", "markdown")
    assert groups.count("| north ") == 2
    assert "not allowed" in run("fit", FORMULA, "--json", "--format", "csv", fails=True)
