"""Which files a folder or a glob stands for, and the columns in the folders' names."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramian import ols

ROWS = pd.DataFrame({"x": np.arange(30) % 7, "y": np.arange(30) ** 2 % 11})


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(*names, text=None):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            ROWS.to_parquet(name)
        else:
            Path(name).write_text(text)


def files_read(data, formula="y ~ x"):
    return ols(formula, data).summary().n / len(ROWS)


@pytest.mark.parametrize("data", ["d", "d/", "d/*", "d/**", "d/**/*.parquet", "./d/../d"])
def test_hidden_and_unfinished_files_are_left_out(data):
    put("d/a.parquet", "d/_temporary/0/a.parquet", "d/.b.parquet", "d/c.parquet.tmp")
    put("d/_SUCCESS", "d/.a.parquet.crc", "d/~$book.xlsx", text="")
    assert files_read(data) == 1


def test_hidden_files_are_read_when_asked_for():
    put("_d/a.parquet", "_d/_b.parquet", "_d/_k=1/c.parquet")
    assert files_read("_d") == 2
    assert files_read("_d/_b.parquet") == files_read("_d/_*.parquet") == 1


def test_a_data_file_is_known_by_what_it_holds():
    put("d/a.parq", "d/000000_0")
    put("d/part-00000", "d/more.txt", "d/sub/b.CSV", text=ROWS.to_csv(index=False))
    put("d/README.txt", "d/LICENSE", text="Measurements of y, for several x.\n")
    put("d/about.json", text='{"columns": ["x", "y"]}')
    put("d/run.log", text="12:00:01 wrote part 1 of the table\n" * 9)
    put("d/load.py", text="plot(a, x, y, b)\n")
    assert files_read("d") == files_read("d/*") == files_read("d", "y ~ .") == 5


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("b.json", partial(ROWS.to_json, orient="records", lines=True)),
        ("b.dat", partial(ROWS.to_csv, sep=" ")),
        ("000000_0", partial(ROWS.to_csv, header=False)),
        ("b.txt", ROWS[["x"]].to_csv),
        ("b.zip", partial(ROWS.to_csv, compression={"method": "zip", "archive_name": "b.csv"})),
        ("b.parquet", partial(os.symlink, "not fetched")),
    ],
)
def test_data_that_cannot_be_read_is_not_passed_over(name, write):
    put("d/a.parquet")
    write(f"d/{name}")
    with pytest.raises((ValueError, FileNotFoundError), match=name):
        files_read("d")


def test_a_categorical_partition_stays_one():
    frame = ROWS.assign(k=pd.Categorical([5, 10, 20] * 10))
    frame.to_parquet("d", partition_cols=["k"])
    assert ols("y ~ k", "d").params == pytest.approx(ols("y ~ k", frame).params)


def test_each_file_counts_once():
    put("d/year=2024/a.parquet", "d/year=2025/a.parquet")
    os.symlink("year=2025", "d/latest")
    os.symlink("..", "d/year=2024/up")
    assert files_read("d", "y ~ x + year") == 2
    assert files_read(["d/year=2024/a.parquet", "d/*/a.parquet", Path("d").absolute()]) == 2


def test_one_table_in_two_formats_is_refused():
    put("d/a.parquet")
    ROWS.to_csv("d/a.csv")
    with pytest.raises(ValueError, match=r"may hold the same rows.*'\*\.csv'"):
        files_read("d")
    assert files_read("d/*.csv") == 1
    assert files_read(["d/a.csv", "d/a.parquet"]) == 2


@pytest.mark.parametrize("data", ["t", "t/data", "t/*/*.parquet", "."])
@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused(log, name, data):
    put("t/data/old.parquet", "t/data/new.parquet")
    put(f"t/{log}", text="{}")
    with pytest.raises(ValueError, match=f"{name} table"):
        files_read(data)


@pytest.mark.parametrize(
    "values",
    [
        [9, 10, -1],
        [0.5, 2.0, 10.25],
        ["a/b", "c d", "é"],
        [True, False, True],
        list(pd.date_range("2024-02-28", periods=3).date),
    ],
)
def test_partitions_are_the_columns_that_were_written(values):
    frame = ROWS.assign(k=values * 10)
    frame.to_parquet("d", partition_cols=["k"])
    for formula in ("y ~ .", "y ~ C(k)", "y ~ x + k"):
        assert ols(formula, "d").params == pytest.approx(ols(formula, frame).params)


def test_a_partition_is_typed_as_a_whole():
    put("d/k=01/a.parquet", "d/k=1/a.parquet", "d/k=__HIVE_DEFAULT_PARTITION__/a.parquet")
    model = ols("y ~ C(k)", "d")
    assert model.levels == {"C(k)": ["01", "1"]}
    assert model.summary().n == 60


def test_text_files_have_partitions_too():
    put("d/k=1/a.csv", text="x,y\n1,1\n2,2\n")
    put("d/k=2/a.csv", text="x,y\n1,4\n2,5\n")
    assert ols("y ~ .", "d").params == pytest.approx({"Intercept": -3, "x": 1, "k": 3})
    np.testing.assert_allclose(ols("y ~ k", "d").predict("d"), [1.5, 1.5, 4.5, 4.5])


def test_a_dot_takes_only_the_partitions_below_the_given_folder():
    put("run=3/k=1/a.parquet", "run=3/k=2/a.parquet")
    for data in ("run=3", "run=3/*/*", ["run=3/k=1/a.parquet", "run=3/k=2/a.parquet"]):
        assert list(ols("y ~ .", data).params) == ["Intercept", "x", "k"]
    assert len(ols("y ~ k", "run=3").predict("run=3/k=2")) == len(ROWS)


@pytest.mark.parametrize("data", ["s3://bucket/a.parquet", "file:///a.csv"])
def test_an_address_is_refused(data):
    with pytest.raises(FileNotFoundError, match="only local files"):
        files_read(data)


def test_no_copy_of_a_pipe_outlives_the_process(tmp_path):
    command = [sys.executable, "-m", "gramian", "fit", "y ~ x"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(b"x,y\n" + b"1,2\n" * 500_000)  # More than a pipe holds unread.
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        process.wait()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("data", ["d", "d/*", "d/*/*.parquet"])
def test_a_partition_is_never_taken_for_a_backup(data):
    put("d/k=a/0.parquet", "d/k=cpu.temp/0.parquet", "d/k=b~/0.parquet", "d/.k=c/0.parquet")
    put("d/k=a/k=1.parquet.tmp", "d/old.bak/0.parquet")
    assert files_read(data, "y ~ k") == 3


def test_the_parts_of_a_dask_frame_are_finished_files():
    put("d/a.csv", "d/more/0.part", "d/more/01.part", "d/b.csv.part", text=ROWS.to_csv())
    assert files_read("d") == 3


def test_partitions_are_matched_in_any_letter_case():
    put("d/Year=2024/a.parquet", "d/year=2025/a.parquet")
    assert files_read("d", "y ~ year") == files_read("d", "y ~ .") == 2


def test_the_output_of_a_spark_stream_is_refused():
    put("d/committed.parquet", "d/abandoned.parquet")
    put("d/_spark_metadata/0", text="v1")
    with pytest.raises(ValueError, match="Spark stream"):
        files_read("d")
