import pytest
import torch

from models.classifier.device import describe_device, pick_device
from slabwatch.errors import SlabwatchError


@pytest.mark.parametrize(
    ("wanted", "has_gpu", "picked"),
    [("auto", True, "cuda"), ("auto", False, "cpu"), ("cpu", True, "cpu"), ("cuda", True, "cuda")],
)
def test_the_gpu_is_used_when_present_unless_declined(monkeypatch, wanted, has_gpu, picked):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert pick_device(wanted).type == picked


@pytest.mark.parametrize(("build", "cause"), [("12.8", "no usable GPU"), (None, "has no CUDA")])
def test_demanding_an_absent_gpu_names_the_cause(monkeypatch, build, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(SlabwatchError, match=cause):
        pick_device("cuda")


def test_the_description_says_which_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "NVIDIA L4")
    assert describe_device(torch.device("cuda")) == "GPU (NVIDIA L4)"
    assert describe_device(torch.device("cpu")).startswith("CPU")
