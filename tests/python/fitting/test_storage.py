"""Saved models, pickles and the merging of models."""

import copy
import hashlib
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import designs
import exact
import gramian
from gramian import Regressor, RegressorCV
from gramian._fitting import storage
from houses import make_houses

FIXTURES = Path(__file__).parents[1] / "saved"
X, y = designs.twins(np.random.default_rng(0), 200, 3)
HOUSES = make_houses()
NAMED = pd.DataFrame(X, columns=["größe", "$array", 'a "b"'])


@pytest.fixture
def path(tmp_path):
    Regressor().fit(X, y).save(tmp_path / "model.gram")
    return tmp_path / "model.gram"


@pytest.fixture(params=["file", "pickle"])
def restored(request, path):
    def through_file(model):
        model.save(path)
        return gramian.load(path)

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


def rewrite(path, name, change, checksums=True):
    """Changes one member, as someone with a zip tool could."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    before, members[name] = members[name], change(members[name])
    if checksums:
        old, new = (hashlib.sha256(c).hexdigest().encode() for c in [before, members[name]])
        members["SHA256SUMS"] = members["SHA256SUMS"].replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


@pytest.mark.parametrize(
    ("parameters", "features", "targets"),
    [
        ({}, X, y),
        ({"alpha": 0.5, "fit_intercept": False, "n_jobs": 1}, NAMED, pd.Series(y, name="price")),
        ({"missing": "drop", "weight_kind": "frequency"}, pd.DataFrame(X), np.c_[y, -y]),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_restored_model_has_the_same_bits_and_goes_on(
    restored, method, parameters, features, targets
):
    model = getattr(Regressor(**parameters), method)(features[:99], targets[:99])
    again = restored(model)
    assert (again.get_params(), again._fit.schema) == (model.get_params(), model._fit.schema)
    assert_array_equal(again.predict(features), model.predict(features))
    for each in [model, again]:
        each.partial_fit(features[99:], targets[99:])
    assert_array_equal(again.coef_, model.coef_)
    assert again.n_samples_seen_ == 200


def test_cross_validation_is_saved_as_the_regressor_it_chose(path):
    model = RegressorCV(alphas=[3.0]).fit(X, y)
    model.save(path)
    assert repr(gramian.load(path)) == "Regressor(alpha=3.0)"
    assert_array_equal(gramian.load(path).predict(X), model.predict(X))


def test_a_file_of_version_1_still_loads():
    """It was saved after sizes 1, 2, 3 and prices 15, 20, 25."""
    model = gramian.load(FIXTURES / "regressor-1.gram")
    assert (model.intercept_, model.coef_[0], model.feature_names_in_[0]) == (10, 5, "size")
    model.partial_fit(pd.DataFrame({"size": [7]}), [31])
    assert model.coef_ == exact.Fit([[1], [2], [3], [7]], [15, 20, 25, 31]).coef


@pytest.mark.parametrize("name", ["regressor-2.gram", "regressor-2.pickle"])
def test_a_model_of_version_2_still_loads(name):
    """It was saved after the first three of these rows, with alpha=[0, 2]."""
    x, Y = [[1], [2], [3], [7]], np.array([[15, 1], [20, 0], [25, 5], [31, 4]])
    stored = FIXTURES / name
    model = gramian.load(stored) if name.endswith("gram") else pickle.loads(stored.read_bytes())
    assert_array_equal(model.coef_, [[5], [1]])
    model.partial_fit(x[3:], Y[3:])
    assert_array_equal(model.coef_, [exact.Fit(x, Y[:, t], alpha=2 * t).coef for t in (0, 1)])


def test_the_size_does_not_follow_the_rows(path):
    small = path.stat().st_size
    Regressor().fit(np.tile(X, (1000, 1)), np.tile(y, 1000)).save(path)
    assert abs(path.stat().st_size - small) < 50


def test_the_file_can_be_read_as_its_page_says(path):
    with np.load(path) as archive:
        sums = json.loads(archive["model.json"])["sums"]
        shift, high = (archive[sums[name]["$array"]] for name in ["shift", "high"])
    Z = np.column_stack([np.ones(len(X)), X, y]) - shift
    assert high == pytest.approx((Z.T @ Z)[np.tril_indices(5)], rel=1e-12, abs=1e-10)


def test_a_formula_part_comes_back(path):
    storage.write(path, gramian.load(path)._fit, {"levels": ["a"], "knots": [np.arange(3.0)]})
    formula = storage.read(path, dict)["formula"]
    assert (formula["levels"], formula["knots"][0].tolist()) == (["a"], [0, 1, 2])


def test_a_truncated_or_foreign_file_is_refused(path):
    whole, other = path.read_bytes(), io.BytesIO()
    np.savez(other, X)
    foreign = [b"size,price\n1,15\n", other.getvalue(), pickle.dumps(Regressor())]
    for content in [*(whole[:size] for size in range(0, len(whole), 41)), *foreign]:
        path.write_bytes(content)
        with pytest.raises(
            ValueError, match=r"model\.gram is not a gramian model, or is truncated"
        ):
            gramian.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 23):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            model = gramian.load(path)
        except ValueError as error:
            refused += "truncated or altered" in str(error)
        else:
            model.save(path)
            assert path.read_bytes() == whole
    assert refused > len(whole) / 23 * 0.7


def test_an_edited_member_is_refused(path):
    rewrite(path, "model.json", lambda text: text.replace(b"200", b"201"), checksums=False)
    with pytest.raises(ValueError, match=r"model\.json does not match its checksum"):
        gramian.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 2', b'"version": 3', "format version 3.*upgrade gramian"),
        (b'"features": 3', b'"features": 4', "truncated or altered"),
        (b'"names": null', b'"names": ["a"]', "disagree on the number of columns"),
        (b'"min_norm"', b'"other"', "collinear must be"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(path, old, new, message):
    rewrite(path, "model.json", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        gramian.load(path)


def edit(path, place, value):
    """Sets an entry of model.json, such as "sums.rows", or the array that it stands for."""
    with zipfile.ZipFile(path) as archive:
        parent = description = json.loads(archive.read("model.json"))
    *parents, key = (int(key) if key.isdigit() else key for key in place.split("."))
    for step in parents:
        parent = parent[step]
    if isinstance(value, np.ndarray):
        np.save(content := io.BytesIO(), value)
        rewrite(path, parent[key]["$array"], lambda _: content.getvalue())
    else:
        parent[key] = value
        rewrite(path, "model.json", lambda _: json.dumps(description).encode())


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("solution.coef", np.array([[1, np.nan, 3]]), "coef is not finite"),
        ("solution.level", np.array([np.inf]), "level is not finite"),
        ("solution.rank", 9, "rank is 9"),
        ("solution.features", 10**12, "disagree"),
        ("columns.features", 10**12, "disagree"),
        ("columns.targets", 10**12, "disagree"),
        ("columns.names", [1, 2, 3], "not text"),
        ("sums.features", 30_000, "not that of an accumulator"),
        ("sums.targets", 2**63 - 1, "not that of an accumulator"),
        ("sums.high", np.full(15, np.nan), "not that of an accumulator"),
        ("version", 0, "altered"),
    ],
)
def test_an_absurd_model_is_refused_despite_good_checksums(path, place, value, message):
    edit(path, place, value)
    with pytest.raises(ValueError, match=rf"model\.gram .*{message}"):
        gramian.load(path)


def test_an_array_is_not_allocated_on_the_word_of_its_header(path):
    rewrite(path, "0.npy", lambda npy: npy.replace(b"(5,), }" + b" " * 12, b"(5000000000000,), }"))
    with pytest.raises(ValueError, match=r"model\.gram .*shape \(5000000000000,\)"):
        gramian.load(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("text", "price ~ (area"),
        ("text", "price ~ area + district"),
        ("text", 7),
        ("kinds.0.1", "text"),
        ("weights", "absent"),
        ("learned", []),
        ("learned.0.1", None),
        ("learned.0.1.means.0", float("nan")),
        ("learned.0.1.norms.1", -1.0),
        ("learned.0.1.norms.1", float("inf")),
        ("cells.1.0", []),
        ("orderings", []),
        ("sums.rows", 7),
        ("cov_type", "classical"),
        ("covariance", None),
        ("covariance.1", np.ones(2)),
    ],
)
def test_a_damaged_formula_is_refused_on_loading(path, place, value):
    gramian.ols("price ~ scale(area) + district", HOUSES, cov="HC1").save(path)
    edit(path, f"formula.{place}", value)
    with pytest.raises(ValueError, match=r"model\.gram .*damaged formula"):
        gramian.load(path)


def test_nothing_but_a_model_or_an_empty_file_is_replaced(path):
    model, arrays = Regressor().fit(X, y), io.BytesIO()
    np.savez(arrays, X)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("rows.csv", "x,y\n1,2\n")
    for content in [path.read_bytes(), b"x,y\n1,2\n", arrays.getvalue(), pickle.dumps(model)]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.gram exists and is not a gramian model"):
            model.save(path)
        assert path.read_bytes() == content
    path.write_bytes(b"")
    model.save(path)
    assert gramian.load(path).n_samples_seen_ == 200


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="is not a gramian model"):
        Regressor().fit(X, y).save(tmp_path / "pipe")


def test_a_pickled_member_is_not_loaded(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    rewrite(path, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="npy does not hold numbers"):
        gramian.load(path)


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gramian._fitting.migrations.VERSION", 3)
        pickled = pickle.dumps(Regressor().fit(X, y))
    with pytest.raises(ValueError, match="this pickle has format version 3"):
        pickle.loads(pickled)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(path, killed):
    """Writing past the limit fails or, where its signal is not ignored, ends the process."""
    before = path.read_bytes()
    program = f"""
import resource, signal, sys, gramian
model = gramian.load(sys.argv[1]).partial_fit([[1, 2, 3]], [4])
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save(sys.argv[1])
"""
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert path.read_bytes() == before
    if killed:
        assert result.returncode < 0
    else:
        assert result.stderr.endswith(f"File too large: '{path}'\n")
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_keeps_a_link_and_private_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    Regressor().fit(X[:50], y[:50]).save(link)
    assert (gramian.load(path).n_samples_seen_, path.stat().st_mode & 0o777) == (50, 0o600)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Regressor().fit(X[:, :2], y), "2 features into one of 3"),
        (Regressor().fit(X, y), 'named "größe".*no names'),
        (Regressor().fit(NAMED.iloc[:, 1:], y), "now missing:\n- größe"),
        (Regressor().fit(NAMED.iloc[:, ::-1], y), "same order"),
        (Regressor().fit(NAMED, np.c_[y, y]), "2 targets, but the model has 1"),
        (Regressor().fit(NAMED, pd.Series(y, name="rent")), 'fitted to "price", not to "rent"'),
        (Regressor(weight_kind="frequency").fit(NAMED, y), 'weight_kind="frequency"'),
    ],
)
def test_models_that_differ_are_not_merged(other, message):
    model = Regressor().fit(NAMED, pd.Series(y, name="price"))
    with pytest.raises(ValueError, match=message):
        model.merge(other)
    assert model.n_samples_seen_ == 200


@pytest.fixture(params=["arrays", "formula"])
def fitted(request):
    """Fits a slice of the houses."""
    if request.param == "formula":
        return lambda rows: gramian.ols("price ~ area", HOUSES[rows])
    return lambda rows: Regressor().fit(HOUSES[rows][["area"]], HOUSES[rows].price)


def test_a_model_is_not_merged_with_itself_or_a_copy(fitted, restored):
    model = fitted(slice(50))
    for same in [copy.copy(model), copy.deepcopy(model), restored(model), model]:
        with pytest.raises(ValueError, match="cannot merge a model with itself"):
            model.merge(same)
    assert model.n_samples_seen_ == 50
    assert model.merge(model, allow_repeats=True).n_samples_seen_ == 100


def test_a_model_is_not_merged_in_twice(fitted, restored):
    day = fitted(slice(50))
    year = restored(fitted(slice(50, 90)).merge(restored(day)).merge(fitted(slice(90, 120))))
    for first, second in [(year, day), (day, year)]:
        with pytest.raises(ValueError, match="rows would count twice"):
            first.merge(second)


def test_models_that_grew_from_one_are_not_merged(path):
    first, second = (gramian.load(path).partial_fit(X[k::2], y[k::2]) for k in range(2))
    with pytest.raises(ValueError, match="rows would count twice"):
        Regressor().merge(first).merge(second)


def test_a_file_without_origins_is_not_merged_with_itself():
    first, second = (gramian.load(FIXTURES / "regressor-1.gram") for _ in range(2))
    with pytest.raises(ValueError, match="rows would count twice"):
        first.merge(second)


def test_other_rows_with_the_same_sums_are_merged(fitted, restored):
    assert restored(fitted(slice(50))).merge(restored(fitted(slice(50)))).n_samples_seen_ == 100


def test_models_that_grew_from_one_without_rows_are_merged(restored):
    empty = Regressor().partial_fit(X[:0], y[:0])
    first, second = (restored(empty).partial_fit(X[k::2], y[k::2]) for k in range(2))
    assert first.merge(second).n_samples_seen_ == 200


def test_merging_many_models_leaves_the_size_bounded():
    total, sizes = Regressor(), []
    for _ in range(2):
        for _ in range(1000):
            total.merge(Regressor().partial_fit(X[:1], y[:1]))
        sizes.append(len(pickle.dumps(total)))
    assert sizes[0] == sizes[1] < 25_000
