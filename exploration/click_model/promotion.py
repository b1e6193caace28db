"""Whether a challenger replaces the champion."""

import numpy as np

from exploration.click_model.evaluation import Scored
from exploration.config.models import Gate


def broken(pctr: np.ndarray) -> bool:
    return not np.all((pctr > 0) & (pctr < 1))


def objection(challenger: Scored, champion: Scored, gate: Gate, n_th: float) -> str | None:
    """Why the challenger is worse, on rows that neither model was fitted to, or None if it is not."""
    limits = {"all": (gate.log_loss, gate.calibration), "cold": (gate.cold_log_loss, gate.cold_calibration)}
    for (segment, new), (_, old) in zip(challenger.segments(n_th), champion.segments(n_th), strict=True):
        if segment not in limits:
            continue
        log_loss, calibration = limits[segment]
        if new.log_loss() > old.log_loss() * (1 + log_loss):
            return f"its log loss on {segment} ads is {new.log_loss():.5f}, against {old.log_loss():.5f}"
        if abs(new.calibration() - 1) > abs(old.calibration() - 1) + calibration:
            return (
                f"it predicts {new.calibration():.3f} times the clicks of {segment} ads, "
                f"against {old.calibration():.3f}"
            )
    return None
