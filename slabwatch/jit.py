"""The one way in which Slabwatch compiles with numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(*, inline: bool = False, fast: bool = False) -> Callable[[Function], Function]:
    """Compile without the GIL, cached if it can be. `fast` allows fused multiply-adds; NaN stays NaN."""

    def decorate(function: Function) -> Function:
        options = {"fastmath": {"contract"}} if fast else {}
        jit = partial(numba.njit, nogil=True, error_model="numpy", inline="always" if inline else "never")
        try:
            return cast(Function, jit(cache=True, **options)(function))
        except RuntimeError:  # no folder can be written: a read-only install and no home (numba 5566)
            return cast(Function, jit(**options)(function))

    return decorate
