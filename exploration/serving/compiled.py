"""How this project compiles: cached on disk, and free of the interpreter lock so that threads scale."""

from collections.abc import Callable
from typing import Any

from numba import njit

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

compiled: _Decorator = njit(cache=True, nogil=True, error_model="numpy")
inlined: _Decorator = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)
