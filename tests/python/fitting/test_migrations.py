"""Files and pickles of earlier releases open, and give the results that those releases gave."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pytest

import gramian
from gramian._fitting import migrations
from saved_models import FOLDER, results

pytestmark = pytest.mark.filterwarnings("ignore::gramian.GramianWarning")

RELEASE = zipfile.ZipFile(FOLDER / "0.1.0.zip")
EXPECTED = json.loads(RELEASE.read("results.json"))
STORED = [member for member in RELEASE.namelist() if member != "results.json"]


def opened(member, folder):
    content = RELEASE.read(member)
    if member.endswith(".gram"):
        return gramian.load(RELEASE.extract(member, folder))
    return pickle.loads(content) if member.endswith(".pickle") else joblib.load(io.BytesIO(content))


def check(member, thing):
    name = member.partition(".")[0]
    found = results(name, thing)
    for key, expected in EXPECTED.get(member, EXPECTED[name]).items():
        if key == "notes":  # More may be said than was.
            assert set(expected) <= set(found[key])
        elif np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            assert np.asarray(found[key]).tolist() == expected, key


@pytest.mark.parametrize("member", STORED)
def test_what_a_release_stored_opens_whole(member, tmp_path):
    check(member, opened(member, tmp_path))


@pytest.mark.parametrize("name", ["named.0", "search.2", "clustered.5"])
def test_a_pickle_opens_in_a_process_that_has_not_imported_gramian(name):
    program = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read()).summary().n)"
    content = RELEASE.read(f"{name}.pickle")
    done = subprocess.run([sys.executable, "-c", program], input=content, capture_output=True)
    assert done.stdout.strip() == b"60", done.stderr


class Naming(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("gramian"):
            assert (module, name) == ("gramian", "_restore")
        return super().find_class(module, name)


@pytest.mark.parametrize("protocol", [0, 5])
@pytest.mark.parametrize("member", [member for member in STORED if ".4." in member])
def test_new_pickles_name_only_the_restoring_function(member, protocol, tmp_path):
    content = pickle.dumps(opened(member, tmp_path), protocol)
    check(member, Naming(io.BytesIO(content)).load())


class Subclass(gramian.Regressor):
    pass


def test_a_subclass_keeps_its_class_and_attributes():
    model = Subclass().fit([[1], [2]], [3, 5])
    model.itself = model
    again = pickle.loads(pickle.dumps(model))
    assert (type(again), again.itself, again.coef_[0]) == (Subclass, again, 2)


@pytest.mark.parametrize("member", ["named.gram", "named.4.pickle", "clustered.4.pickle"])
def test_a_state_goes_once_through_each_later_upgrade(member, monkeypatch, tmp_path):
    seen = []

    def upgrade(state):
        seen.append(state["version"])
        return state

    monkeypatch.setattr(migrations, "_UPGRADES", dict.fromkeys([1, 2], upgrade))
    monkeypatch.setattr(migrations, "VERSION", 3)
    opened(member, tmp_path)
    assert seen == [1, 2]
