"""Options, and the closing table of figures."""

import sys
from pathlib import Path

import pytest

from benchmarks.processes import run

_FIGURES = pytest.StashKey[list[str]]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="holds validation/, native/, visit/ and kspace/")
    parser.addoption("--release", type=Path, help="a folder with release 0.1.0 installed in it")
    parser.addoption("--plot", type=Path, help="write the plot of quality against time here")


@pytest.fixture(scope="session")
def data(pytestconfig):
    if (folder := pytestconfig.getoption("--data")) is None:
        pytest.skip("needs real scans: pass --data FOLDER")
    return folder.resolve()


@pytest.fixture(scope="session")
def release(pytestconfig):
    """Runs release 0.1.0's command, as `processes.run` does."""
    if (folder := pytestconfig.getoption("--release")) is None:
        pytest.skip("needs release 0.1.0: pip install --no-deps --target it, and pass --release")
    command = sys.executable, "-P", "-c", "from mpflow.cli import main; main()"
    return lambda *words: run(*command, *words, PYTHONPATH=str(folder.resolve()))


@pytest.fixture(scope="session")
def figure(pytestconfig):
    """Record a measured figure, and its target in words, for the closing table."""
    lines = pytestconfig.stash.setdefault(_FIGURES, [])
    return lambda name, value, target="": lines.append(f"{name:<72} {value:9.3f}  {target}")


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for line in config.stash.get(_FIGURES, []):
        terminalreporter.line(line)
