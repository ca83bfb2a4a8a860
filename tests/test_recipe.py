"""Recipes: reading, changing and storing."""

import json
import tomllib
from contextlib import suppress

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from mpflow import MpflowError
from mpflow.recipe import from_table, load_recipe, to_table
from mpflow.registry import registry


@pytest.mark.parametrize("name", [entry.name for entry in registry().of_kind("recipe")])
def test_every_built_in_recipe_survives_toml_and_json(name):
    table = to_table(recipe := load_recipe(name))
    assert from_table(tomllib.loads(tomli_w.dumps(table))) == recipe
    assert from_table(json.loads(json.dumps(table))) == recipe


@pytest.fixture
def base(tmp_path):
    path = tmp_path / "base.toml"
    path.write_text('sampler = {name = "proximal", steps = 3}\nwhen.kspace.sampler.steps = 9')
    return path


def test_when_applies_to_its_operator_alone(base):
    steps = [load_recipe(base).for_operator(name).sampler.steps for name in ("kspace", "blur")]
    assert steps == [9, 3]


def test_a_setting_wins_over_when(base):
    assert load_recipe(base, ["sampler.steps=5"]).for_operator("kspace").sampler.steps == 5
    assert load_recipe(base, ["sampler.level=0.5"]).for_operator("kspace").sampler.steps == 9


def test_another_component_inherits_nothing(base):
    replaced = load_recipe(base, ["sampler=dps"]).for_operator("kspace").sampler
    assert replaced == registry().find("sampler", "dps")()


def test_extends_is_relative_to_the_file_and_cannot_loop(base):
    child = base.with_name("child.TOML")
    child.write_bytes(b'\xef\xbb\xbfextends = "base.toml"\r\nseed = 4\r\n')  # as Notepad saves it
    assert (load_recipe(child).seed, load_recipe(child).sampler.steps) == (4, 3)
    base.write_text('extends = "child.TOML"')
    with pytest.raises(MpflowError, match="extends itself"):
        load_recipe(child)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("sampler.steps=2.5", "whole number"),
        ("sampler.steps=0", ">= 1"),
        ("register=no", "true or false"),
        ("noise=nan", "a number"),
        ("veiws=2", "did you mean 'views'"),
        ("when.kspce.views=2", "did you mean 'kspace'"),
        ("steps", "key=value"),
    ],
)
def test_a_bad_setting_names_its_cause(setting, cause):
    with pytest.raises(MpflowError, match=cause):
        load_recipe("default", [setting])


def test_a_later_format_is_refused(base):
    base.write_text("format = 2")
    with pytest.raises(MpflowError, match="format is 2"):
        load_recipe(base)


WORDS = st.sampled_from(
    ["sampler", "prior", "operator", "when", "kspace", "name", "steps", "factors", "seed", ""]
)
VALUES = st.sampled_from(["1", "[]", "[1,[2]]", "{}", "{name=1}", "none", "blur", "1979-05-27"])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.tuples(st.lists(WORDS, max_size=4), VALUES | st.text(max_size=8)), max_size=2))
def test_any_setting_gives_a_recipe_that_can_be_stored_or_a_message(changes):
    with suppress(MpflowError):
        recipe = load_recipe("sr4", [f"{'.'.join(keys)}={value}" for keys, value in changes])
        assert from_table(json.loads(json.dumps(to_table(recipe)))) == recipe
