"""The three ways into a C++ project, each building and running the examples of docs/cpp.md.

These need Linux, CMake, Ninja, Clang, git, qemu-user and the Python package cmeel-eigen.
"""

import json
import os
import platform
import re
import shutil
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EIGEN = Path(sysconfig.get_path("purelib"), "cmeel.prefix")
X86 = platform.machine() == "x86_64"
WAYS = ("package", "fetch", "subdirectory")


def blocks(language):
    page = (ROOT / "docs/cpp.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)


@pytest.fixture
def folder(request):
    """The same path at each run, so that ccache can help."""
    path = ROOT / "build" / request.node.name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def build(run, source, target, **variables):
    variables |= {"CMAKE_DISABLE_FIND_PACKAGE_Python": "ON", "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
    defines = [f"-D{name}={value}" for name, value in variables.items()]
    clean = {name: value for name, value in os.environ.items() if name != "CMAKE_PREFIX_PATH"}
    run("cmake", "-S", source, "-B", target, "-G", "Ninja", *defines, env=clean)
    run("cmake", "--build", target)


def consume(run, folder, way, **variables):
    for name, block in zip(WAYS, blocks("cmake"), strict=True):
        (folder / f"{name}.cmake").write_text(block)
    for number, block in enumerate(blocks("cpp")):
        (folder / f"example{number}.cpp").write_text(block)
    wide = "-mavx2;-mfma" if X86 else ""
    settings = {"EXAMPLES": folder, "WAY": way, "OWN_EIGEN": EIGEN, "WIDE_FLAGS": wide}
    out = folder / "out"
    build(run, ROOT / "tests/consumer", out, **settings, **variables)

    for number, block in enumerate(blocks("cpp")):
        printed = [line.strip() for line in run(out / f"example{number}").splitlines()]
        assert printed == re.findall(r"// Prints: (.*)", block)
    run(out / "own_eigen", "with Eigen")

    commands = json.loads((out / "compile_commands.json").read_text())
    (command,) = (c["command"] for c in commands if c["file"].endswith("/own_eigen.cpp"))
    flags = {word for word in command.split() if re.match("-[DOWfm]", word)}
    assert flags == set(variables.get("CMAKE_CXX_FLAGS", "").split())
    return out


def test_find_package(run, folder):
    library = ROOT / "build/installing"  # To ccache, the same build as the preset "release".
    build(run, ROOT, library, CMAKE_PREFIX_PATH=EIGEN, CMAKE_COMPILE_WARNING_AS_ERROR="ON")
    run("cmake", "--install", library, "--prefix", folder / "installed")
    shutil.rmtree(library)
    moved = (folder / "installed").rename(folder / "moved")
    out = consume(run, folder, "package", CMAKE_PREFIX_PATH=moved)
    if X86:
        run("qemu-x86_64", "-cpu", "Nehalem", out / "own_eigen")


def test_fetch_content_with_clang_and_a_downloaded_eigen(run, folder):
    """It builds the last commit. Like upstream's, the archive has one folder that holds Eigen/."""
    archive = shutil.make_archive(folder / "eigen", "gztar", EIGEN / "include", "eigen3")
    out = consume(
        run,
        folder,
        "fetch",
        GRAMIAN_URL=ROOT.as_uri(),
        GRAMIAN_COMMIT=run("git", "-C", ROOT, "rev-parse", "HEAD").strip(),
        GRAMIAN_EIGEN_URL=Path(archive).as_uri(),
        CMAKE_IGNORE_PREFIX_PATH="/usr;/usr/local;/",
        CMAKE_CXX_COMPILER=shutil.which("clang++"),
    )
    assert "_deps/gramian_eigen-src" in (out / "compile_commands.json").read_text()


def test_add_subdirectory_under_hostile_flags(run, folder):
    out = consume(
        run,
        folder,
        "subdirectory",
        GRAMIAN_FOLDER=ROOT,
        CMAKE_PREFIX_PATH=EIGEN,
        CMAKE_CXX_STANDARD=20,
        CMAKE_CXX_FLAGS="-ffast-math -mavx2" if X86 else "-ffast-math",
    )
    run("cmake", "--install", out, "--prefix", folder / "installed")
    assert not (folder / "installed").exists()
