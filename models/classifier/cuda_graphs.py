"""CUDA graphs. These networks are so small that a GPU otherwise spends its time waiting for Python."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

EAGER_CALLS = 2
"""Before capture, so that libraries have made their handles and optimisers their state."""


@cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


class Graphed:
    """Calls a function with host tensors, whose shapes never change, moved to the device.

    On a GPU the call is soon recorded and from then on replayed, so the function must decide nothing in
    Python, and its result holds only until the next call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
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
        for held, argument in zip(self._inputs, arguments, strict=True):
            held.copy_(argument, non_blocking=True)
        self._graph.replay()
        return self._output
