"""Where to compute, and in which precision."""

from functools import cache

import torch

from mpflow.errors import MpflowError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default CUDA where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise MpflowError(f"device '{name}' cannot be used: {error}".splitlines()[0]) from error


@cache
def network_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(
            device.type == "cpu"
            and (features.get("avx512_bf16") or features.get("amx_bf16"))
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # honours ONEDNN_MAX_CPU_ISA
        )
    return torch.bfloat16 if native else torch.float32


def network_precision(device: torch.device) -> torch.autocast:
    """Run a network, and nothing else, inside this."""
    fast = network_dtype(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=fast)


def batch_pixels(device: torch.device) -> int:
    """How many pixels to solve at once: what fits the cache, or a share of free GPU memory."""
    if device.type != "cuda":
        return 200_000
    free, _ = torch.cuda.mem_get_info(device)
    return min(free // 8_000, 8_000_000)  # bytes a pixel, with gradients and many coils
