"""Saved models, pickles and the merging of models."""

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

FIXTURES = Path(__file__).parents[1] / "saved"
X, y = designs.twins(np.random.default_rng(0), 200, 3)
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
    formula = storage.read(path).formula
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
        (b'"version": 1', b'"version": 2', "format version 2.*upgrade gramian"),
        (b'"features": 3', b'"features": 4', "truncated or altered"),
        (b'"names": null', b'"names": ["a"]', "disagree on the number of columns"),
        (b'"min_norm"', b'"other"', "collinear must be"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(path, old, new, message):
    rewrite(path, "model.json", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        gramian.load(path)


def test_a_pickled_member_is_not_loaded(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object))
    rewrite(path, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        gramian.load(path)


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gramian._fitting.state.VERSION", 2)
        pickled = pickle.dumps(Regressor().fit(X, y))
    with pytest.raises(ValueError, match="this pickle has format version 2"):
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
