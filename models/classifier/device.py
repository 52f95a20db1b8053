"""Chooses whether the networks run on the CPU or on a GPU."""

from typing import Literal

import torch

from slabwatch.errors import SlabwatchError


def pick_device(wanted: Literal["auto", "cpu", "cuda"]) -> torch.device:
    """The torch device for a `device` setting, where `auto` means the GPU if there is one and else
    the CPU.
    """
    if wanted == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "auto":
        return torch.device("cpu")
    cause = "PyTorch finds no usable GPU" if torch.version.cuda else "this PyTorch has no CUDA"
    raise SlabwatchError(f'device "cuda": {cause}; choose "auto" or "cpu" to run on the CPU')


def describe_device(device: torch.device) -> str:
    """A short name of the device for the log, such as `CPU (AVX2)` or `GPU (NVIDIA L4)`."""
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 arithmetic in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
