"""Sessions run in the active environment, as torch is too large to install once for each.

pip install -e ".[dev]"
"""

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]


@nox.session
def tests(session):
    session.run("pytest", *session.posargs)


@nox.session
def lint(session):
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def types(session):
    session.run("mypy")


@nox.session
def benchmarks(session):
    """Speed and memory against peers. Those on real brains need `-- --data FOLDER`."""
    session.run("pytest", "benchmarks", "-rs", *session.posargs)


@nox.session
def docs(session):
    """Build the manual strictly, and run every sample in it."""
    session.run("mkdocs", "build", "--strict")
    session.run("pytest", "docs/tools", *session.posargs)


@nox.session
def reproduce(session):
    """The paper's comparisons: `nox -s reproduce -- BIDS_DIR`."""
    session.run("python", "-m", "benchmarks.study", *session.posargs)
