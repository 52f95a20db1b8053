"""Where the networks run."""

from typing import Literal

import torch

from slabwatch.errors import SlabwatchError


def pick_device(wanted: Literal["auto", "cpu", "cuda"]) -> torch.device:
    """The device asked for; `auto` is the GPU when there is one, else the CPU."""
    if wanted == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "auto":
        return torch.device("cpu")
    cause = "PyTorch finds no usable GPU" if torch.version.cuda else "this PyTorch has no CUDA"
    raise SlabwatchError(f'device "cuda": {cause}; choose "auto" or "cpu" to run on the CPU')


def describe_device(device: torch.device) -> str:
    """A few words for the log, such as `CPU (AVX2)` or `GPU (NVIDIA L4)`."""
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
