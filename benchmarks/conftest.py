"""Options, and the closing table of figures."""

from pathlib import Path

import pytest

_FIGURES = pytest.StashKey[list[str]]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder with validation/, native/ and kspace/")
    parser.addoption("--plot", type=Path, help="write the plot of quality against time here")


@pytest.fixture(scope="session")
def data(pytestconfig):
    if (folder := pytestconfig.getoption("--data")) is None:
        pytest.skip("needs real scans: pass --data FOLDER")
    return folder.resolve()


@pytest.fixture(scope="session")
def figure(pytestconfig):
    """Record a measured figure, and its target in words, for the closing table."""
    lines = pytestconfig.stash.setdefault(_FIGURES, [])
    return lambda name, value, target="": lines.append(f"{name:<72} {value:9.3f}  {target}")


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for line in config.stash.get(_FIGURES, []):
        terminalreporter.line(line)
