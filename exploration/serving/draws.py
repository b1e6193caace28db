"""Random draws that are functions of (seed, day, purpose, search, ad), so batching cannot matter."""

from enum import IntEnum

import numpy as np

from exploration.serving.compiled import compiled, inlined

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    POLICY = 1
    USER = 2
    QUERY = 3
    MATCH = 4
    CLICK = 5
    HABIT = 6
    DEVICE = 7
    ARM = 8
    WARMUP = 9
    BUDGET = 10


@inlined
def branch(key: int, index: int) -> int:
    """The key of an independent stream: output number `index` of SplitMix64 seeded with `key`."""
    bits = np.uint64(key) + (np.uint64(index) + np.uint64(1)) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inlined
def uniform(key: int, index: int) -> float:
    """Draw number `index` of a stream, in [0, 1)."""
    return np.int64(np.uint64(branch(key, index)) >> np.uint64(11)) * 2.0**-53


@inlined
def normal(key: int, index: int) -> float:
    pair = branch(key, index)
    return np.sqrt(-2 * np.log(1 - uniform(pair, 0))) * np.cos(2 * np.pi * uniform(pair, 1))


@compiled
def uniforms(key: int, indexes: np.ndarray) -> np.ndarray:
    draws = np.empty(len(indexes))
    for i in range(len(indexes)):
        draws[i] = uniform(key, indexes[i])
    return draws


def boundaries(weights: np.ndarray) -> np.ndarray:
    total = np.cumsum(weights)
    return total[:-1] / total[-1]


def pick(bounds: np.ndarray, key: int, indexes: np.ndarray) -> np.ndarray:
    """For each index, one of the choices whose weights gave these boundaries."""
    draws: np.ndarray = uniforms(key, indexes)
    return bounds.searchsorted(draws, "right")


def stream(seed: int, day: int, purpose: Purpose) -> int:
    return branch(branch(branch(seed, 0), day), int(purpose))
