"""The one way in which Slabwatch compiles with numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(
    *, inline: bool = False, fast: bool = False, reorder: bool = False
) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function to run without the GIL, and caches it if possible.

    `fast` allows fused multiply-adds. `reorder` also lets a sum be added up in any order, so that it
    vectorises. NaN is handled correctly with both `fast` and `reorder`.
    """

    def decorate(function: Function) -> Function:
        flags = {"contract", "reassoc"} if reorder else {"contract"}
        options = {"fastmath": flags} if fast or reorder else {}
        jit = partial(numba.njit, nogil=True, error_model="numpy", inline="always" if inline else "never")
        try:
            return cast(Function, jit(cache=True, **options)(function))
        except RuntimeError:  # no folder can be written: a read-only install and no home (numba 5566)
            return cast(Function, jit(**options)(function))

    return decorate
