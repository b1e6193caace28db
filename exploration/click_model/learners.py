"""The algorithms. Each maps a feature matrix, whose first column is the shrunk rate's logit, to a logit.

A row is `clicks` out of `ec` trials, since an impression low on the page is only part of a chance to be
clicked. What is learned is therefore the probability at the top position.
"""

import json
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import expit


class Learner(Protocol):
    def __init__(self, text: str) -> None: ...

    @classmethod
    def fit(cls, x: np.ndarray, ec: np.ndarray, clicks: np.ndarray, parameters: dict[str, Any]) -> Self: ...

    def logits(self, x: np.ndarray) -> np.ndarray: ...

    def importance(self) -> np.ndarray: ...

    text: str
    """All that was learned, in a form that needs no pickle."""


class Counts:
    def __init__(self, text: str = "") -> None:
        self.text = text

    @classmethod
    def fit(cls, x: np.ndarray, ec: np.ndarray, clicks: np.ndarray, parameters: dict[str, Any]) -> Self:
        return cls()

    def logits(self, x: np.ndarray) -> np.ndarray:
        return x[:, 0].astype(float)

    def importance(self) -> np.ndarray:
        return np.ones(1)


class Logistic:
    # Stretching the rate's column frees it from the penalty, so little data means trusting the rate.
    _STRETCH = 100
    # It is fitted and judged on shown ads but scores all, so unchecked it could put known bad ads on top.
    _MOST_RAISE = 1.0

    def __init__(self, text: str) -> None:
        self.text = text
        self._fitted = json.loads(text)

    @classmethod
    def fit(cls, x: np.ndarray, ec: np.ndarray, clicks: np.ndarray, parameters: dict[str, Any]) -> Self:
        from sklearn.linear_model import LogisticRegression

        mean, spread = x.mean(0, float), np.maximum(x.std(0, float), 0.1)
        scale = spread / np.r_[cls._STRETCH, np.ones(len(spread) - 1)]
        clicked = np.flatnonzero(clicks)
        standard = (np.vstack([x, x[clicked]]) - mean) / scale
        labels = np.arange(len(standard)) >= len(x)
        model = LogisticRegression(**{"solver": "newton-cholesky"} | parameters)
        # A row clicked more than its trials has a negative weight, but its two parts add up to a convex loss.
        model.fit(standard, labels, sample_weight=np.r_[ec - clicks, clicks[clicked]])
        weights = model.coef_[0] / scale
        fitted = {"weights": weights, "bias": model.intercept_[0] - weights @ mean, "spread": spread}
        # Single precision hides the last digits, which depend on how many threads BLAS used.
        return cls(json.dumps({name: np.float32(values).tolist() for name, values in fitted.items()}))

    def logits(self, x: np.ndarray) -> np.ndarray:
        fitted = (x * np.array(self._fitted["weights"])).sum(1) + self._fitted["bias"]
        return np.minimum(fitted, x[:, 0] + self._MOST_RAISE)

    def importance(self) -> np.ndarray:
        return np.abs(self._fitted["weights"]) * self._fitted["spread"]


class LightGbm:
    # One thread gives the same trees on every machine; arms are trained side by side instead.
    _FIXED = (("objective", "none"), ("num_threads", 1), ("force_row_wise", True), ("verbose", -1))

    def __init__(self, text: str) -> None:
        import lightgbm

        self.text = text
        self._booster = lightgbm.Booster(model_str=text)

    @classmethod
    def fit(cls, x: np.ndarray, ec: np.ndarray, clicks: np.ndarray, parameters: dict[str, Any]) -> Self:
        import lightgbm

        def gradients(logits: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            p = expit(logits.astype(np.float32))
            expected = ec * p
            return expected - clicks, expected * (1 - p)

        settings: dict[str, Any] = (
            {"feature_pre_filter": False, "bin_construct_sample_cnt": 20_000} | parameters | dict(cls._FIXED)
        )
        rounds = int(settings.pop("rounds", 100))
        data = lightgbm.Dataset(x, init_score=x[:, 0], params=settings).construct()
        booster = lightgbm.Booster(settings, data)
        if any(data.feature_num_bin(column) for column in range(x.shape[1])):
            for _ in range(rounds):
                if booster.update(fobj=gradients):
                    break
        return cls(booster.model_to_string())

    def logits(self, x: np.ndarray) -> np.ndarray:
        return x[:, 0] + self._booster.predict(x, raw_score=True, num_threads=1)

    def importance(self) -> np.ndarray:
        return self._booster.feature_importance("gain")


LEARNERS: dict[str, type[Learner]] = {"counts": Counts, "logistic": Logistic, "lightgbm": LightGbm}
