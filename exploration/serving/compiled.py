"""How this project compiles: cached on disk, and free of the interpreter lock so that threads scale."""

from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)
