"""Users to arms. Live tests depend on this hash, so it must never change."""

from collections.abc import Iterable, Mapping
from hashlib import md5

import numpy as np

from exploration.errors import UserError
from exploration.serving.draws import Purpose, boundaries, pick, stream


def user_keys(ids: Iterable[str]) -> np.ndarray:
    """The first 8 bytes of each id's MD5, which any language or database can compute."""
    digests = b"".join(md5(str(user).encode(), usedforsecurity=False).digest()[:8] for user in ids)
    return np.frombuffer(digests, ">i8").astype(np.int64)


def arm_numbers(keys: np.ndarray, shares: Iterable[float], salt: int) -> np.ndarray:
    return pick(boundaries(np.fromiter(shares, float)), stream(salt, 0, Purpose.ARM), keys)


def assign(user_id: str, shares: Mapping[str, float], salt: int) -> str:
    """The user's arm. `shares` are relative, and `salt` is the experiment's seed."""
    if not shares or not all(0 < share < np.inf for share in shares.values()):
        raise UserError("shares needs at least one arm, each with a share above 0.")
    arms = sorted(shares)
    return arms[arm_numbers(user_keys([user_id]), [shares[arm] for arm in arms], salt)[0]]
