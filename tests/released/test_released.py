"""What release 0.1.0 stored still opens, and its template plugin still runs."""

import gzip
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mpflow
from mpflow import testing
from mpflow.data.phantom import head_phantom
from mpflow.recipe import load_recipe, to_json
from tests.released.make import RUNS, STORED, scan_and_guide, train_dense, write_dataset

IMAGES = {name: x.astype("f4") for name, x in load_file(STORED / "images.safetensors").items()}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The sidecars look for their weights in the working folder."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    Path("pamri.safetensors").write_bytes(
        gzip.decompress(Path("pamri.safetensors.gz").read_bytes())
    )


@pytest.mark.parametrize("name", RUNS)
def test_a_sidecar_and_its_weights_give_the_image_that_they_gave(stored, name):
    result = mpflow.reconstruct(*scan_and_guide(IMAGES), recipe=f"{name}.mpflow.json")
    # Processors round a network's sums differently, so the error is set against the difference
    # that these weights make.
    without = IMAGES["flow" if name == "unrolled" else "unrolled"]
    error, effect = (np.linalg.norm(x - IMAGES[name]) for x in (result.data, without))
    assert error < 0.1 * effect


def holds(table, part):
    if not isinstance(part, dict):
        return table == part
    return all(holds(table[key], value) for key, value in part.items())


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_recipe_keeps_every_setting_and_runs(name):
    path = STORED / f"{name}.toml"
    assert holds(to_json(load_recipe(path)), tomllib.loads(path.read_text("utf-8")))
    quick = ["sampler.steps=2", "seeder.seeds=2", "seeder.steps=1"] if name == "paper" else []
    flags = {"contrast": "t2", "aux_contrast": "t1", "settings": ["register=false", *quick]}
    assert mpflow.reconstruct(*scan_and_guide(IMAGES), recipe=path, **flags).misfit < 3


def test_an_interrupted_training_goes_on_from_its_checkpoint(stored, tmp_path):
    told = []
    train_dense(write_dataset(tmp_path / "data"), "interrupted", lambda *said: told.append(said))
    assert [done for what, done, _ in told if "loss" in what] == [3, 4]
    resumed, finished = (load_file(f"{at}/dense-pamri.safetensors") for at in ("interrupted", "."))
    assert resumed.keys() == finished.keys()
    for name, tensor in finished.items():
        np.testing.assert_allclose(resumed[name], tensor, atol=1e-3, rtol=2e-3, err_msg=name)


@pytest.fixture
def template(install, monkeypatch):
    monkeypatch.syspath_prepend(STORED.with_name("template"))
    install("released_template", "from mpflow_template import *")
    yield
    for name in [name for name in sys.modules if name.startswith("mpflow_template")]:
        del sys.modules[name]


def test_the_template_plugin_runs_unchanged(template):
    testing.check("operator", "echo-train")
    testing.check("guidance", "edge-direction")
    head = head_phantom((64, 72, 4))
    blurred = mpflow.simulate(head["t2"], recipe="fast-spin-echo", noise=0.005).scan
    result = mpflow.reconstruct(blurred, head["t1"], recipe="fast-spin-echo")
    before, after = (((image.data - head["t2"].data) ** 2).mean() for image in (blurred, result))
    assert after < before / 2
