"""A fitted click model: features in, the probability of a click at the top position out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from exploration.click_model.learners import LEARNERS, Counts, Learner
from exploration.config.models import ModelSpec

Columns = dict[str, np.ndarray]
"""Features by name. Training examples also have `ec` and `clicks`."""

_LABELS = ("ec", "clicks")


class TrainingFailed(Exception):
    pass


@dataclass(frozen=True)
class ClickModel:
    kind: str
    columns: tuple[str, ...]
    learner: Learner

    @classmethod
    def unfitted(cls) -> Self:
        """Serves the shrunk click rates as they are."""
        return cls("counts", ("rate",), Counts())

    @classmethod
    def fit(cls, spec: ModelSpec, examples: Sequence[Columns]) -> Self:
        columns = tuple(name for name in examples[0] if name not in _LABELS)
        x = np.vstack([_matrix(part, columns) for part in examples])
        ec, clicks = (np.concatenate([part[name] for part in examples], dtype=np.float32) for name in _LABELS)
        try:
            return cls(spec.learner, columns, LEARNERS[spec.learner].fit(x, ec, clicks, spec.parameters))
        except Exception as error:
            # Each library has its own errors for a bad parameter or data it cannot fit.
            raise TrainingFailed(str(error).strip()) from error

    def predict(self, features: Columns) -> np.ndarray:
        x = _matrix(features, self.columns)
        return expit(self.learner.logits(x)) if len(x) else np.zeros(0)

    def importance(self) -> dict[str, float]:
        return dict(zip(self.columns, self.learner.importance().tolist(), strict=False))

    def to_json(self) -> str:
        return json.dumps({"kind": self.kind, "columns": self.columns, "learned": self.learner.text})

    @classmethod
    def from_json(cls, text: str) -> Self:
        saved = json.loads(text)
        return cls(saved["kind"], tuple(saved["columns"]), LEARNERS[saved["kind"]](saved["learned"]))


def _matrix(features: Columns, columns: tuple[str, ...]) -> np.ndarray:
    def scaled(name: str) -> np.ndarray:
        return (logit if name == "rate" else np.log if name.endswith("_coec") else np.log1p)(features[name])

    return np.column_stack([scaled(name) for name in columns])
