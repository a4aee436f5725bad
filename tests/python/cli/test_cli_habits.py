"""--where, predict --keep, and the errors for arguments that other tools take."""

import json

import pytest

from gramian.cli import main


@pytest.fixture
def model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text(
        'id,note,x,y\n007,"a,b",-1,-1\n008,=1+1,,2\n009,,2,5\n010,d,3,7\n011,e,4,99\n'
    )
    assert main(["fit", "y ~ x", "rows.csv", "--where", "x < 4", "--save", "m.gram"]) == 0
    assert "Only the rows where x < 4." in capsys.readouterr().out
    return "m.gram"


def test_kept_columns_come_first_as_they_were_written(model, capsys):
    assert (
        main(["predict", model, "rows.csv", "--keep", "id", "--keep", "note", "--keep", "x"]) == 0
    )
    header, *rows = (line.rpartition(",") for line in capsys.readouterr().out.splitlines())
    assert "".join(header) == "id,note,x,prediction"
    kept = ['007,"a,b",-1', "008,'=1+1,", "009,,2", "010,d,3", "011,e,4"]
    assert [row[0] for row in rows] == kept
    expected = [-1, float("nan"), 5, 7, 9]
    assert [float(row[2]) for row in rows] == pytest.approx(expected, nan_ok=True)
    assert main(["predict", model, "rows.csv", "--keep", "id", "--json"]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert first == {"id": "007", "prediction": pytest.approx(-1)}


def test_an_unknown_column_to_keep_prints_no_rows(model, capsys):
    assert main(["predict", model, "rows.csv", "--keep", "name"]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert "no column 'name'" in err


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["fit", "rows.csv", "y ~ x"], "gramian fit 'y ~ x' rows.csv"),
        (["predict", "rows.csv", "m.gram"], "gramian predict m.gram rows.csv"),
        (["fit", "y ~ x", "rows.csv", "--vcov", "hetero"], "--cov HC1"),
        (["fit", "y ~ x", "rows.csv", "--cov", "robust"], '"HC1"'),
    ],
)
def test_errors_give_the_spelling(arguments, cure, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert cure in capsys.readouterr().err
