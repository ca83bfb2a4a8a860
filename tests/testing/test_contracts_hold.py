"""Every component that ships keeps the contract that strangers are held to."""

import pytest
import torch

from mpflow import testing
from mpflow.protocols import TrainingJob
from mpflow.recipe import component
from mpflow.registry import KINDS, registry

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
TINY_STAGE = {"schedule": {"steps": 2}}
# Other components are checked with their defaults.
SETTINGS = {
    ("operator", "super-resolution"): [
        {"factors": [1, 1, 2.5]},
        {"factors": [2, 3, 1], "profile": "sinc"},
    ],
    ("operator", "kspace"): [{}, {"coils": 3}, {"mask": "random-2d"}],
    ("prior", "flow"): [{}, {"stage": "flow"}, {"stage": "flow", "conditioned": False}],
    **{("sampler", name): [{"steps": 12}] for name in ("guided", "dps", "diffpir", "dynamic-dps")},
    ("sampler", "proximal"): [{}, {"renoise": 1.0}],
    ("trainer", "profiles"): [TINY_STAGE | {"blocks": 2, "phantom_blocks": 0}],
    ("metric", "shafe"): [{"backbone": "timm/resnet18.a1_in1k"}],  # a smaller download
    ("trainer", "pamri"): [
        TINY_STAGE | {"width": 4, "crops": 2, "dense": dense} for dense in (False, True)
    ],
    ("trainer", "prior"): [
        {
            "widths": [16, 16, 16],
            "flow": TINY_STAGE | {"crops": 2, "size": [32, 32]},
            "unrolled": TINY_STAGE
            | {
                "pixels": 1024,
                "sampler": {"name": "proximal"},
                "tasks": [{"operator": {"name": "blur"}, "sizes": [[32, 32]], "steps": 2}],
            },
        }
    ],
}
CASES = [
    pytest.param(entry.kind, entry.name, settings, id=f"{entry.kind}-{entry.name}-{index}")
    for entry in registry().entries
    if entry.kind in KINDS and entry.distribution == "mpflow-mri"
    for index, settings in enumerate(SETTINGS.get((entry.kind, entry.name), [{}]))
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
@pytest.mark.parametrize(("kind", "name", "settings"), CASES)
def test_shipped_component(kind, name, settings, device):
    testing.check(kind, name, device=device, **settings)


def test_every_shipped_plugin_loads():
    assert registry().faults == ()
    assert {case.values[0] for case in CASES} == set(KINDS)


@pytest.mark.parametrize(("kind", "name", "settings"), [c for c in CASES if "trainer" in c.values])
def test_a_trainer_leaves_the_global_generators_alone(kind, name, settings, bids, tmp_path):
    def states():
        return [
            state.tolist() for state in (torch.get_rng_state(), *torch.cuda.get_rng_state_all())
        ]

    torch.rand(1)  # so that reseeding, whatever the seed, would show
    before = states()
    component(kind, {"name": name, **settings}).train(TrainingJob((bids,), tmp_path))
    assert states() == before
