"""A report's metrics as one long table."""

from collections.abc import Iterator

import pyarrow as pa

from exploration.analysis.study import Report

RESULTS = pa.schema(
    {"day": pa.int32()}
    | dict.fromkeys(("arm", "scope", "device", "metric"), pa.string())
    | dict.fromkeys(("searches", "users"), pa.int64())
    | dict.fromkeys(("value", "lift", "se", "low", "high"), pa.float64())
    | dict.fromkeys(("reason", "verdict"), pa.string())
)


def result_rows(report: Report) -> Iterator[Report]:
    for name, arm in report["arms"].items():
        slices = [
            ("overall", None, arm),
            *(("device", device, part) for device, part in arm.get("by_device", {}).items()),
            *(("day", None, part) for part in arm.get("by_day", [])),
        ]
        for scope, device, part in slices:
            place = {"day": report["days"], "arm": name, "scope": scope, "device": device}
            for metric, entry in part["metrics"].items():
                row = place | part | {"metric": metric, "reason": None} | entry
                yield {column: row.get(column) for column in RESULTS.names}
