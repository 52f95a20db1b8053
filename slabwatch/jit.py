"""The one way in which Slabwatch compiles with numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(*, inline: bool = False, fast: bool = False) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function to run without the GIL, and caches it if possible.

    `fast` allows fused multiply-adds, but NaN is still handled correctly.
    """

    def decorate(function: Function) -> Function:
        options = {"fastmath": {"contract"}} if fast else {}
        jit = partial(numba.njit, nogil=True, error_model="numpy", inline="always" if inline else "never")
        try:
            return cast(Function, jit(cache=True, **options)(function))
        except RuntimeError:  # no folder can be written: a read-only install and no home (numba 5566)
            return cast(Function, jit(**options)(function))

    return decorate
