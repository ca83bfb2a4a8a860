"""Where to compute, and in which precision."""

import ctypes
import logging
import platform
import re
from functools import cache

import torch

from mpflow.errors import MpflowError

_CACHE_PIXELS = 200_000  # A batch of this many fits a CPU's cache.
_BYTES_A_PIXEL = 8_000  # on a GPU, with gradients and many coils


def _check_kernels(device: torch.device) -> None:
    """torch calls a GPU available even if it was built without code for it."""
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code (sm) runs within its major version, and PTX (compute) on every later GPU.
    if built and not any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    ):
        raise RuntimeError(
            f"this build of torch has no code for a GPU of capability {major}.{minor}"
        )


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default CUDA, where there is a GPU that this torch can run."""
    wanted = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(wanted)
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError("mpflow runs only on cpu and cuda")
        if device.type == "cuda":
            _check_kernels(device)
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        fault = f"device '{wanted}' cannot be used: {error}".splitlines()[0]
        if name:
            raise MpflowError(f"{fault}; use --device cpu") from error
        logging.getLogger("mpflow").warning("%s; the CPU is used instead", fault)
        return torch.device("cpu")


@cache
def network_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(
            (features.get("avx512_bf16") or features.get("amx_bf16"))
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
        return _CACHE_PIXELS
    free, _ = torch.cuda.mem_get_info(device)
    return min(free // _BYTES_A_PIXEL, 8_000_000)


def release_memory() -> None:
    """Return freed memory to the system. glibc keeps it, in pieces too small to use again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reuse_freed_memory() -> None:
    """Have glibc keep freed volumes for the next ones, which saves an eighth of a visit's time.

    This holds for the whole process, so only a command may ask for it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 10**9)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
