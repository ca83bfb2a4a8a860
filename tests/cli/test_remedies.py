"""Where a message names a remedy, the same command works once that remedy is applied."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from mpflow.data.phantom import head_phantom
from mpflow.scans.write import write_image
from mpflow_metrics.perceptual import Lpips

HEAD = head_phantom((32, 32, 20))
T2 = HEAD["t2"].data
KSPACE = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(T2[..., 8:11].T, (1, 2))), (1, 2))


@pytest.fixture(autouse=True)
def files(run):
    write_image(Path("t1.nii"), HEAD["t1"].data, np.eye(4))
    write_image(Path("labels.nii"), (np.median(T2) < T2).astype("f4"), np.eye(4))
    write_image(Path("sharp.nii"), T2, np.eye(4))
    write_image(Path("off.nii"), T2 + 5, np.eye(4))
    write_image(Path("small.nii"), T2[:16, :16, :8], np.eye(4))
    for name, spacing in {"thick": 5, "vast": 50, "overlapping": 5}.items():
        write_image(Path(f"{name}.nii"), T2[..., 2::5], np.diag([1, 1, spacing, 1]))
    Path("overlapping.json").write_text(
        json.dumps({"SliceThickness": 50, "SpacingBetweenSlices": 5})
    )
    Path("bare.toml").write_text("views = 1")
    Path("extending.toml").write_text('extends = "default"\nviews = 1')
    np.save("k.npy", KSPACE)
    np.save("five_axes.npy", KSPACE[None, None])


RECONSTRUCT = "reconstruct -o out.nii"
PLAIN = f"{RECONSTRUCT} --recipe interpolate"
FAST = f"{RECONSTRUCT} thick.nii --recipe fast"
GUIDED = f"{FAST} --aux t1.nii --set register=false"
SIMULATE = "simulate sharp.nii -o out.h5 --recipe kspace4"
EVALUATE = "evaluate sharp.nii off.nii"
# A command that is refused, the words of its remedy, and the flags that apply it if they differ.
CASES = [
    (f"{PLAIN} vast.nii", "--set operator.factors=[1,1,5]", None),
    (f"{PLAIN} small.nii", "--set operator.factors=[1,1,5]", None),
    (f"{PLAIN} small.nii", "operator.voxel", "--set operator.voxel=0.6"),
    (f"{RECONSTRUCT} small.nii", "--recipe deblur", None),
    (f"{PLAIN} overlapping.nii", "--set operator.width=1", None),
    (f"{PLAIN} k.npy", "--layout slices,rows,cols", None),
    (f"{PLAIN} k.npy", "--layout coils,rows,cols", None),
    (f"{PLAIN} five_axes.npy", "--layout", "--layout slices,rows,cols"),
    (f"{PLAIN} thick.nii --set guidance=nmi", "--set guidance=none", None),
    (f"{FAST} --set prior=none", "--set prior=flow", None),
    (f"{FAST} --set prior.stage=unrolled --set sampler.renoise=1", "--set prior.stage=flow", None),
    (f"{RECONSTRUCT} thick.nii --recipe tv --set seeder=gradient", "--set seeder=none", None),
    (
        f"{RECONSTRUCT} thick.nii --recipe dynamic-dps --set sampler.steps=2 --set sampler.level=9 "
        "--set seeder=gradient --set seeder.iterations=1 --set sampler.estimate.steps=2",
        "raise seeder.steps",
        "--set seeder.steps=2",
    ),
    (f"{FAST} --device meta", "--device cpu", None),
    (f"{FAST} --samples 2 --set sampler.steps=2", "--recipe draw", None),
    (
        f"{GUIDED} --set guidance=dense-pamri",
        "--contrast and --aux-contrast",
        "--contrast t2 --aux-contrast t1",
    ),
    (
        f"{RECONSTRUCT} thick.nii --recipe bare.toml",
        'extends = "default"',
        "--recipe extending.toml",
    ),
    ("simulate sharp.nii -o out.nii --recipe default", "--recipe thick5", None),
    ("simulate sharp.nii -o out.h5 --recipe default", "kspace4", "--recipe kspace4"),
    (
        "simulate sharp.nii -o out.nii --recipe default --set operator=super-resolution",
        "--set operator.factors=[1,1,5]",
        None,
    ),
    (f"{SIMULATE} --set operator.centre=0.5", "operator.centre", "--set operator.centre=0.1"),
    (f"{EVALUATE} --metric measurement-loss", "--recipe sr4", None),
    (f"{EVALUATE} --set operator.factors=[2,2,1]", "--recipe", "--recipe sr4"),
    (
        f"{EVALUATE} --metric dice",
        "--truth-labels and --labels",
        "--truth-labels labels.nii --labels labels.nii",
    ),
]


def with_flags(command, flags):
    """Only --set may be given twice, so any other flag takes the place of its earlier value."""
    words, flag = command.split(), flags.split()[0]
    if flag != "--set" and flag in words:
        del words[words.index(flag) : words.index(flag) + 2]
    return " ".join([*words, flags])


@pytest.mark.parametrize(("command", "remedy", "flags"), CASES)
def test_the_remedy_that_a_message_names_works(run, command, remedy, flags):
    message, _ = run(command)
    assert remedy in str(message)
    assert not [*Path().glob("out.*")]
    assert run(with_flags(command, flags or remedy))[0] == 0
    assert command.startswith("evaluate") or [*Path().glob("out.*")]


@pytest.mark.parametrize(
    ("metric", "backbone"), [("lpips", Lpips().backbone), ("shafe", "timm/resnet18.a1_in1k")]
)
def test_a_backbone_can_be_named_by_its_folder(run, metric, backbone):
    Path("empty").mkdir()
    write_image(Path("one.nii"), T2[..., :1], np.eye(4))
    command = f"evaluate one.nii one.nii --metric {metric} --set {metric}.backbone="
    assert f"--set {metric}.backbone=" in run(f"{command}empty")[0]
    files = [hf_hub_download(backbone, name) for name in ("config.json", "model.safetensors")]
    Path("full").symlink_to(Path(files[0]).parent)
    assert run(f"{command}full")[0] == 0
