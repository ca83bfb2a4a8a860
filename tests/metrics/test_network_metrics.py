"""LPIPS and SHAFE, against the same networks driven by hand. They download their backbones."""

import json
import sys

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import save_file
from scipy.special import softmax
from torch.nn import functional as F

from mpflow import MpflowError
from mpflow.data.phantom import head_phantom
from mpflow.protocols import Comparison
from mpflow_metrics.backbones import lpips_network
from mpflow_metrics.perceptual import Lpips
from mpflow_metrics.shafe import Shafe, low_pass

RESNET = "timm/resnet18.a1_in1k"
CPU = torch.device("cpu")
METRICS = [Lpips(device="cpu"), Shafe(RESNET, device="cpu")]


def compare(result, truth, region=None):
    everywhere = torch.ones(truth.shape, dtype=torch.bool)
    return Comparison(result, truth, everywhere if region is None else region, 1000.0)


@pytest.fixture(scope="module")
def pair():
    """Two slices of a head, and the same with a spot invented in the first."""
    truth = torch.from_numpy(head_phantom((48, 64, 2))["t2"].data)
    result = truth * 0.97
    result[8:14, 44:50, 0] = 1500
    return result, truth


def test_lpips_sees_three_channels_from_minus_one_to_one(pair):
    """Zhang et al.'s Eq. 1, from the downloaded tensors and ImageNet's own normalisation."""
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = ((torch.stack(pair)[:, None, :, :, 0] / 1000).clamp(0, 1) - mean) / std
    stages = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]
    calibration, wanted = lpips_network(Lpips().backbone, CPU).lins, 0
    with safe_open(hf_hub_download(Lpips().backbone, "model.safetensors"), "pt") as file:
        for stage, weights in zip(stages, calibration, strict=True):
            for n in stage:
                layer = (file.get_tensor(f"features.{n}.{part}") for part in ("weight", "bias"))
                x = F.conv2d(x, *layer, padding=1).relu()
            one, other = F.normalize(x)
            wanted += (weights.model[-1].weight[0] * (one - other) ** 2).sum(0).mean().item()
            x = F.max_pool2d(x, 2)
    found = Lpips(device="cpu").score(compare(*(volume[..., :1] for volume in pair)))
    assert found == pytest.approx(wanted, rel=1e-3)


def test_shafe_follows_its_definition_at_256():
    truth = head_phantom((256, 256, 1))["t2"].data
    result = np.roll(truth, 2, 0) * 1.2
    u, v = np.ogrid[-128:128, -128:128]
    images = np.stack([result, truth])[..., 0].clip(0, 1000) / 1000
    smooth = np.fft.ifft2(np.fft.fft2(images) * np.fft.ifftshift(u**2 + v**2 <= 60**2)).real
    network = timm.create_model(
        f"hf-hub:{RESNET}", pretrained=True, features_only=True, out_indices=(1, 2)
    ).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    x = F.interpolate((torch.tensor(smooth).float()[:, None] - mean) / std, 224, mode="bilinear")
    with torch.no_grad():
        fine, coarse = network(x)
    a, b = torch.cat([F.avg_pool2d(fine, 2), coarse], 1).flatten(2).double().numpy()
    d = 1 - (a * b).sum(0) / np.sqrt((a * a).sum(0) * (b * b).sum(0))
    found = Shafe(RESNET).score(compare(torch.from_numpy(result), torch.from_numpy(truth)))
    assert found == pytest.approx(softmax(d / 0.02) @ d, rel=5e-3)


@pytest.mark.parametrize("side", [15, 16])
def test_low_pass_keeps_its_radius_and_nothing_beyond(side):
    row, col = torch.arange(side)[:, None], torch.arange(side)
    kept, lost = (torch.cos(2 * torch.pi * (4 * row - n * col) / side) for n in (3, 4))
    torch.testing.assert_close(low_pass(kept + lost, 5), kept, atol=1e-5, rtol=0)


@pytest.mark.parametrize("metric", METRICS, ids=["lpips", "shafe"])
class TestEither:
    def test_the_map_points_at_an_invented_spot(self, metric, pair):
        _, local = metric.score_and_map(compare(*pair))
        row, col, index = np.unravel_index(int(local.argmax()), local.shape)
        assert index == 0
        assert np.hypot(row - 10.5, col - 46.5) < 8

    def test_errors_outside_the_region_do_not_count(self, metric, pair):
        result, truth = pair
        region = torch.zeros(truth.shape, dtype=torch.bool)
        region[:, :40, 0] = True
        spoilt = truth.where(region, result)
        assert metric.score(compare(spoilt, truth, region)) == pytest.approx(0, abs=1e-6)

    def test_slices_are_scored_apart_and_weighted_by_their_area(self, metric, pair):
        region = torch.ones(pair[1].shape, dtype=torch.bool)
        region[12:, :, 0] = False
        first, second = (
            metric.score(compare(*(x[..., i : i + 1] for x in (*pair, region)))) for i in (0, 1)
        )
        together = metric.score(compare(*pair, region))
        assert together == pytest.approx((first + 4 * second) / 5, rel=1e-3)

    def test_a_z_scored_truth_is_refused_and_not_clamped(self, metric, pair):
        with pytest.raises(MpflowError, match="below zero"):
            metric.score(compare(*(x - 600 for x in pair)))


def save_backbone(folder, state):
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet10t", "num_classes": 0}))
    save_file(state, folder / "model.safetensors")


@pytest.mark.parametrize("fault", ["empty", "partial", "damaged"])
def test_a_backbone_that_cannot_be_loaded_is_an_error(tmp_path, pair, fault):
    if fault != "empty":
        save_backbone(tmp_path, {"bn1.weight": torch.ones(64)})
    if fault == "damaged":
        (tmp_path / "model.safetensors").write_bytes(b"<html>")
    for metric in (Shafe, Lpips) if fault != "partial" else (Shafe,):
        with pytest.raises(MpflowError, match=f"backbone .*{tmp_path.name} cannot be loaded"):
            metric(str(tmp_path)).score(compare(*pair))


@pytest.mark.parametrize(("metric", "package"), [(Shafe, "timm"), (Lpips, "lpips")])
def test_a_missing_extra_says_how_to_install_it(monkeypatch, tmp_path, pair, metric, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MpflowError, match=r"pip install .*\[metrics\]"):
        metric(str(tmp_path)).score(compare(*pair))
