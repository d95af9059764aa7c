"""Per-base loops, compiled by numba.

A `kernel` is called from Python and releases the GIL; an `inline` helper is called from kernels. Neither may allocate
or return an array: the readable function beside a kernel makes its outputs and scratch space. That leaves no reference
counting in the loops. Nothing is bounds-checked unless NUMBA_BOUNDSCHECK=1, so validate what comes from a file first.
Avoid `:=`, which numba mistypes.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from seqmill.jit.cache import KernelCache
from seqmill.jit.memory import copy, load, prefetch, store

__all__ = ["as_int", "copy", "inline", "kernel", "load", "prefetch", "store"]

Function = TypeVar("Function", bound=Callable[..., Any])

as_int: Callable[[Any], int] = cast(Any, np.int64)  # in a kernel, `int` would leave a narrow or unsigned type as it is


def kernel(function: Function) -> Function:
    dispatcher = numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    return cast(Function, register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function))
