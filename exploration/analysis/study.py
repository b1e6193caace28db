"""What the analysis must know of an experiment beside its totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from exploration.config.report import ReportSettings
from exploration.config.spec import Spec
from exploration.records import Catalog, Evidence

Report = dict[str, Any]
"""The report's JSON, or a part of it."""


class Check(NamedTuple):
    """A test of the data. One that fails makes every verdict `invalid`."""

    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Study:
    name: str
    evidence: Evidence
    shares: Mapping[str, float]
    """The planned split of users, in the order of the arms' numbers."""
    control: str
    isolated: bool
    """Whether each arm learns on its own."""
    settings: ReportSettings = field(default_factory=ReportSettings)
    catalog: Catalog | None = None
    """Names ads and devices; without it they go by their numbers."""
    assumptions: Sequence[str] = ()
    notes: Sequence[str] = ()
    unsupported: Mapping[str, str] = field(default_factory=dict)
    """Columns of the totals that the data cannot fill, each with the reason."""

    @classmethod
    def of(cls, spec: Spec, evidence: Evidence = "simulated", **more: Any) -> Self:
        isolated = spec.learning == "isolated"
        return cls(spec.name, evidence, spec.shares, spec.control, isolated, spec.report, **more)

    @property
    def arms(self) -> list[str]:
        return list(self.shares)

    @property
    def baseline(self) -> int:
        return self.arms.index(self.control)

    def lacks(self, *columns: str) -> str | None:
        """Why these columns cannot all be used, if so."""
        return next((self.unsupported[column] for column in columns if column in self.unsupported), None)

    def device_name(self, device: int) -> str:
        return self.catalog.devices[device].as_py() if self.catalog else str(device)

    def ad_names(self, ad: int) -> dict[str, str | None]:
        if not self.catalog:
            return {"ad": str(ad), "advertiser": None}
        advertiser = self.catalog.advertisers[int(self.catalog.ad_advertiser[ad])]
        return {"ad": self.catalog.ads[ad].as_py(), "advertiser": advertiser.as_py()}
