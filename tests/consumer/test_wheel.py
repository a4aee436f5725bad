"""A built wheel and sdist: `pytest tests/consumer/test_wheel.py --dist FOLDER`."""

import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

# Wide enough for both kinds of tile, and then ill-conditioned enough for compensated products.
FIT = """
import numpy as np, gramian
gramian.show_config()
rng = np.random.default_rng(0)
for cols, offset in [(3, 0), (70, 0), (20, 10**6)]:
    X = rng.integers(-99, 99, (3000, cols)) + offset * rng.integers(-99, 99, (3000, 1))
    coef = rng.integers(1, 9, cols)
    for model in [gramian.Regressor(), gramian.Regressor(positive=True)]:
        model.fit(X.astype(float), X @ coef + 7)
        np.testing.assert_allclose([model.intercept_, *model.coef_], [7, *coef], rtol=1e-9)
np.testing.assert_allclose(gramian.fit_rolling(X[:, :1], 3 * X[:, 0], 50).coef[49:], 3)
"""


@pytest.fixture(scope="module")
def dist(request):
    if (folder := request.config.getoption("--dist")) is None:
        pytest.skip("no --dist was given")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def wheel(dist):
    (path,) = dist.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def programs(run, wheel, tmp_path_factory):
    """The scripts of a clean environment that has the wheel, and no extra."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-I", "-m", "pip", "install", "--no-compile", wheel)
    return folder / "bin"


def test_the_wheel_has_types_and_licences_and_no_cpp(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "manylinux" in wheel.name
    assert {"gramian/py.typed", "gramian/_core.pyi"} <= set(names)
    licences = {Path(name).name for name in names if ".dist-info/licenses/" in name}
    assert licences >= {"LICENSE", "Eigen.txt", "pybind11.txt"}
    assert [Path(name).suffix for name in names if re.search(r"\.(so|a|hpp|cmake)$", name)] == [
        ".so"
    ]


def test_the_sdist_has_nothing_built(dist):
    (path,) = dist.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        assert not [name for name in archive.getnames() if re.search(r"/build/|\.so$|\.venv", name)]


def test_the_demo_runs_and_the_versions_agree(run, programs, wheel):
    assert run(programs / "gramian", "demo", cwd=programs, env={}).strip()
    version = run(programs / "python", "-Ic", "import gramian; print(gramian.__version__)")
    assert version.strip() == wheel.name.split("-")[1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these CPUs are x86-64")
@pytest.mark.parametrize(("cpu", "kernel"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_older_cpus(run, programs, cpu, kernel):
    # The environment is empty because it might name this machine's kernel, ours or OpenBLAS's.
    printed = run(shutil.which("qemu-x86_64"), "-cpu", cpu, programs / "python", "-Ic", FIT, env={})
    assert re.search(rf"^kernel +{kernel} ", printed, re.M)
