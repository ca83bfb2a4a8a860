"""Strangers' plugins: found by entry point, and unable to break the rest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpflow import MpflowError
from mpflow.cli import listing
from mpflow.recipe import from_table, load_recipe, to_table
from mpflow.registry import registry

TEMPLATE = Path(__file__).parents[1] / "plugins/template"
NEEDS_A_SIZE = 'attrs.make_class("Sized", ["size"], class_body={"build": id, "recognises": id})'
SOUND = """
import attrs
from mpflow import Component, hookimpl

MPFLOW_API = 1

@attrs.frozen
class Flat:
    '''A stranger's [b]guidance.'''
    def bind(self, context): ...

@hookimpl
def mpflow_components():
    return [Component("guidance", "flat", Flat)]
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import attrs", "import no_such_library", "no_such_library"),
        ("import attrs", "def (", "SyntaxError"),
        ("import attrs", "raise SystemExit(3)", "SystemExit"),
        ("MPFLOW_API = 1", "MPFLOW_API = 2", "MPFLOW_API = 2, and this mpflow has 1"),
        ("MPFLOW_API = 1", "", "MPFLOW_API = None"),
        ("    return [", "    return 1 / 0 or [", "ZeroDivisionError"),
        ("mpflow_components", "mpflow_component", "unknown hook"),
        ("@hookimpl\n", "", "registers nothing"),
        ("@attrs.frozen", "", "not an attrs class"),
        ('"guidance"', '"sampler"', "must define start and step"),
        ('"guidance", "flat", Flat', f'"operator", "flat", {NEEDS_A_SIZE}', "needs a default"),
        ('"guidance"', '"filter"', "filter"),
        ('"flat"', '"none"', "must match"),
        ("Flat)]", "Flat)] * 2", "one name twice"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_rest_work(install, capsys, old, new, cause):
    install("broken", SOUND.replace(old, new))
    install("sound", SOUND.replace('"flat"', '"level"'))
    [fault] = (fault for fault in registry().faults if "'broken'" in fault)
    assert cause in fault
    assert type(load_recipe("default", ["guidance=level"]).guidance).__module__ == "sound"
    with pytest.raises(MpflowError, match=r"unknown guidance 'flat'.*'broken'"):
        load_recipe("default", ["guidance=flat"])
    listing.plugins()
    listed, reported = capsys.readouterr()
    assert "level" in listed and "super-resolution" in listed and fault in reported


def test_a_clash_is_an_error_until_the_distribution_is_named(install):
    install("rival", SOUND.replace('"flat"', '"nmi"'))
    assert "registered twice" in registry().faults[-1]
    with pytest.raises(MpflowError, match="'rival:nmi'"):
        load_recipe("default", ["guidance=nmi"])
    assert load_recipe("default", ["guidance=canny"]).guidance is not None
    for distribution, package in {"rival": "rival", "mpflow-mri": "mpflow_guidance"}.items():
        recipe = load_recipe("default", [f"guidance={distribution}:nmi"])
        assert type(recipe.guidance).__module__.startswith(package)
        assert from_table(to_table(recipe)) == recipe


def test_the_template_installs_is_listed_and_passes_its_own_tests(tmp_path, monkeypatch, capsys):
    site, offline = tmp_path / "site", ["--no-deps", "--no-build-isolation", "--no-index"]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "-q"]
    subprocess.run([*pip, *offline, "--target", site, TEMPLATE], check=True)

    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", TEMPLATE / "tests"]
    subprocess.run(tests, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})

    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("COLUMNS", "200")
    registry.cache_clear()
    try:
        listing.plugins()
    finally:
        registry.cache_clear()
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["operator", "echo-train", "mpflow-template"] in rows
    assert ["guidance", "edge-direction", "mpflow-template"] in rows
