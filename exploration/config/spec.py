"""The spec: everything that decides an experiment's result."""

from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from exploration.config.auction import Auction
from exploration.config.report import ReportSettings
from exploration.config.section import Name, Section, explain
from exploration.config.traffic import TrafficSettings
from exploration.errors import suggestion

if TYPE_CHECKING:
    from exploration.serving import Policy

ORACLE = "oracle"
"""Boosts nothing, but is told the true CTR. Only `compare` can run it."""

# Built-in policies plug in by import path, just as users' own do.
POLICIES = {
    "none": "exploration.serving.policy:NoPolicy",
    "ucb": "exploration.serving.ucb:Ucb",
    "thompson": "exploration.serving.thompson:Thompson",
    "voi": "exploration.serving.voi:Voi",
    ORACLE: "exploration.serving.policy:NoPolicy",
}


def policy_class(name: str) -> "type[Policy]":
    if name not in POLICIES and ":" not in name:
        raise ValueError(f"unknown policy {name!r}. {suggestion(name, POLICIES)}")
    try:
        found = resolve_name(POLICIES.get(name, name))
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import policy {name!r}: {error}") from None
    if not (isinstance(found, type) and hasattr(found, "boost")):
        raise ValueError(f"policy {name!r} is not a subclass of exploration.Policy")
    return found


class Arm(Section):
    """One bucket of users. Keys beyond these are the policy's parameters."""

    model_config = ConfigDict(extra="allow")

    policy: str = "none"
    share: float = Field(1, gt=0, le=1e9)
    """Relative to the other arms' shares."""
    model: str | None = None
    """This arm's click model, if not the spec's."""
    hold_nfp: bool = False
    """Whether this arm's `north_reserve` is set each day so that it shows as many north ads as control."""

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _policy_takes_parameters(self) -> Self:
        kind = policy_class(self.policy)
        for key in self.parameters.keys() - kind.model_fields.keys():
            hint = suggestion(key, [*Arm.model_fields, *kind.model_fields])
            raise ValueError(f"unknown key {key!r} for policy {self.policy!r}. {hint}")
        try:
            kind(**self.parameters)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        return self


class Scope(NamedTuple):
    """One set of counters and its click model."""

    name: str
    model: str
    serves: tuple[str, ...]
    learns_from: tuple[int, ...]
    """By the arms' numbers."""


class Spec(Section):
    name: Name
    days: int = Field(14, ge=1, le=1000)
    seed: int = Field(1, ge=0, lt=2**63)
    learning: Literal["isolated", "shared"] = "isolated"
    """Whether each arm has its own counters and model, or all share one set."""
    model: str = "lightgbm"
    """A file in models/, or a path."""
    control: str = "control"
    """The arm that the others are compared with."""
    blacklist: tuple[str, ...] = ()
    """Ids of ads that are never boosted."""
    special_log: Literal["explored", "all"] = "explored"
    """Which searches have all their matched ads logged: those whose coin came up, or all."""
    shards: int = Field(1, ge=1, le=1000)
    """How many pieces a day's traffic is cut into, for workers to share. Results do not depend on it."""
    daily: bool = False
    """Whether Airflow's `daily_cycle` advances this experiment once a day."""
    approve: bool = False
    """Whether, in Airflow, a person approves each day's new models before they are served."""
    traffic: TrafficSettings = Field(default_factory=TrafficSettings)
    auction: Auction = Field(default_factory=Auction)
    report: ReportSettings = Field(default_factory=ReportSettings)
    arms: dict[Name, Arm] = Field(min_length=1, max_length=32)

    @model_validator(mode="after")
    def _has_control(self) -> Self:
        if self.control not in self.arms:
            raise ValueError(
                f"no arm is named {self.control!r}. Set `control` to one of: {', '.join(self.arms)}"
            )
        return self

    @model_validator(mode="after")
    def _cold_as_the_policies_say(self) -> Self:
        thresholds = [policy.n_th for policy in self.policies.values() if hasattr(policy, "n_th")]
        if thresholds and "n_th" not in self.report.model_fields_set:
            # Set past the freeze, and still counted as unset, so that `changed` works it out again.
            vars(self.report)["n_th"] = float(max(thresholds))
        return self

    @cached_property
    def shares(self) -> dict[str, float]:
        """By arm, in the order that gives each arm its number. Sorted, so the file's order is irrelevant."""
        return {name: self.arms[name].share for name in sorted(self.arms)}

    @cached_property
    def policies(self) -> "dict[str, Policy]":
        """By arm. An arm with no policy tosses the same coin as the arm that explores most."""
        built = {name: policy_class(arm.policy)(**arm.parameters) for name, arm in sorted(self.arms.items())}
        coins = [built[name].epsilon for name, arm in self.arms.items() if arm.policy not in ("none", ORACLE)]
        for name, arm in self.arms.items():
            if coins and arm.policy == "none" and "epsilon" not in arm.parameters:
                built[name] = built[name].model_copy(update={"epsilon": max(coins)})
        return built

    @property
    def oracles(self) -> list[str]:
        return [name for name, arm in self.arms.items() if arm.policy == ORACLE]

    @cached_property
    def scopes(self) -> list[Scope]:
        models = {arm: self.arms[arm].model or self.model for arm in self.shares}
        if self.learning == "isolated":
            return [Scope(arm, model, (arm,), (i,)) for i, (arm, model) in enumerate(models.items())]
        served = {model: tuple(arm for arm in models if models[arm] == model) for model in models.values()}
        return [
            Scope("shared" if len(served) == 1 else arms[0], model, arms, tuple(range(len(models))))
            for model, arms in served.items()
        ]

    def changed(self, **values: Any) -> Self:
        """A checked copy with these keys replaced. Defaults that follow other keys follow them anew."""
        return self.parse(self.model_dump(exclude_unset=True) | values)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Files that the spec names are looked for beside it first."""
        spec = super().read(path)

        def located(name: str) -> str:
            beside = path.parent / Path(name).expanduser()
            return str(beside.resolve()) if ("." in name or "/" in name) and beside.exists() else name

        traffic = spec.traffic.model_dump(exclude_unset=True) | {"source": located(spec.traffic.source)}
        if spec.traffic.watch:
            traffic["watch"] = str(path.parent / Path(spec.traffic.watch).expanduser())
        return spec.changed(
            model=located(spec.model),
            traffic=traffic,
            arms={
                name: arm.model_dump() | {"model": arm.model and located(arm.model)}
                for name, arm in spec.arms.items()
            },
        )
