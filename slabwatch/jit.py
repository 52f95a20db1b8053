"""The one way in which Slabwatch compiles with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(*, inline: bool = False, fast: bool = False) -> Callable[[Function], Function]:
    """Compile without the GIL, cached on disk. `fast` allows fused multiply-adds; NaN stays NaN."""

    def decorate(function: Function) -> Function:
        options = {"fastmath": {"contract"}} if fast else {}
        jit = numba.njit(
            cache=True, nogil=True, error_model="numpy", inline="always" if inline else "never", **options
        )
        return cast(Function, jit(function))

    return decorate
