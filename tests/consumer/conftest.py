import subprocess

import pytest


def pytest_addoption(parser):
    parser.addoption("--dist", help="the folder that holds a built wheel and sdist")


@pytest.fixture(scope="session")
def run():
    """Runs a command and returns what it printed, which a failure shows."""

    def run(*command, **options):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run
