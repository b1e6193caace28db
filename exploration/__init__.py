"""Exploration of cold search ads. The names here are the public serving interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from exploration.serving import (
        Auction,
        Candidates,
        NoPolicy,
        Page,
        Policy,
        Thompson,
        Ucb,
        Voi,
        assign,
        serve,
    )

__all__ = ["Auction", "Candidates", "NoPolicy", "Page", "Policy", "Thompson", "Ucb", "Voi", "assign", "serve"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without numba.
    if name not in __all__:
        raise AttributeError(f"module 'exploration' has no attribute {name!r}")
    globals()[name] = getattr(import_module("exploration.serving"), name)
    return globals()[name]
