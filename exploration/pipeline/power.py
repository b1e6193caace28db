"""Plans an experiment's length from a pilot that is run in memory."""

from exploration.analysis import Report, Study, Tally, report_on
from exploration.analysis.power import plan
from exploration.config.environment import cores
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.pipeline.memory import rerun
from exploration.pipeline.sources import open_source


def days_needed(spec: Spec, lift: float, power: float, pilot_days: int) -> Report:
    if len(spec.arms) < 2:
        raise UserError("The spec has only one arm, so there is no lift to plan for.")
    if not (-1 < lift < 1 and lift):
        raise UserError(f"--lift is a fraction between -1 and 1 other than 0 (0.01 is 1%), not {lift:g}.")
    if not 0.5 <= power < 1:
        raise UserError(f"--power is a probability from 0.5 to below 1, not {power:g}.")
    source = open_source(spec.changed(days=pilot_days))
    tally, pilot = Tally(Study.of(source.spec, source.evidence)), []
    for day, totals in rerun(source.spec, source, cores()):
        tally.add(day, totals)
        if day > 0:
            pilot.append(report_on(tally))
    return plan(tally.study, pilot, spec.days, lift, power)
