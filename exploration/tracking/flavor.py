"""A click model as an MLflow model: JSON and Parquet, with no pickle."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from exploration.click_model.bundle import Bundle
from exploration.click_model.model import ClickModel

MODEL_FILE = "data/click_model/model.json"

# This package itself is left out: it is on no public index, where its name could be anyone's.
_REQUIREMENTS = [
    f"{name}=={version(name)}" for name in ("mlflow", "lightgbm", "numpy", "pandas", "pyarrow", "scipy")
]


def save(bundle: Bundle, folder: Path) -> Path:
    """Returns the model's own folder, inside `folder`."""
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    data = folder / "click_model"
    data.mkdir()
    (data / "model.json").write_text(bundle.model.to_json())
    pq.write_table(bundle.counts(), data / "counts.parquet", use_dictionary=["level"])
    inputs = [ColSpec("string", column) for column in bundle.columns]
    inputs += [ColSpec("string", "device", required=False)] * bool(bundle.device_factors)
    inputs += [ColSpec("long", "position", required=False)]
    pyfunc.save_model(
        str(folder / "model"),
        loader_module=__name__,
        data_path=str(data),
        signature=ModelSignature(Schema([*inputs]), Schema([ColSpec("double", "pctr")])),
        pip_requirements=_REQUIREMENTS,
        input_example=pd.DataFrame({column: ["unseen"] for column in bundle.columns}),
    )
    return folder / "model"


class _Pyfunc:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    def predict(self, rows: pd.DataFrame, params: Any = None) -> np.ndarray:
        return self.bundle.predict(pa.Table.from_pandas(rows, preserve_index=False))


def _load_pyfunc(data: str) -> _Pyfunc:
    """MLflow calls this by name."""
    model = ClickModel.from_json(Path(data, "model.json").read_text())
    return _Pyfunc(Bundle.from_counts(model, pq.read_table(Path(data, "counts.parquet"))))
