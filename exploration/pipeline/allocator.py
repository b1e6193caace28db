"""Hands freed memory back to the system."""

import ctypes

import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)  # only glibc has it, or needs it


def release() -> None:
    """Arrow and each thread keep what they freed, so one step's peak would add to the next's."""
    pa.default_memory_pool().release_unused()
    _trim(0)
