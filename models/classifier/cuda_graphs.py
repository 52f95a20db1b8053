"""Runs a function as a CUDA graph, which is a recording of GPU work that replays without Python.

The networks here are so small that a GPU would otherwise spend most of its time waiting for Python.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

EAGER_CALLS = 2
"""How many ordinary calls come before the recording, so that libraries and optimisers can allocate first."""


@cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


class CudaGraphFunction:
    """Wraps a function of fixed-shape tensors, and on a GPU records it once and then replays it.

    The arguments are given on the CPU and are copied to the device. Because a replay runs no Python, the
    function must not branch on its data, and each result is overwritten by the next call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Tensor) -> Tensor:
        if self._device.type != "cuda":
            return self._function(*arguments)
        if self._graph is None:
            self._calls += 1
            self._inputs = [argument.to(self._device) for argument in arguments]
            if self._calls <= EAGER_CALLS:
                torch.cuda.synchronize()
                with torch.cuda.stream(_capture_stream()):
                    output = self._function(*self._inputs)
                torch.cuda.synchronize()
                return output
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=_capture_stream(), capture_error_mode="thread_local"):
                self._output = self._function(*self._inputs)
        for static_input, argument in zip(self._inputs, arguments, strict=True):
            static_input.copy_(argument, non_blocking=True)
        self._graph.replay()
        return self._output
