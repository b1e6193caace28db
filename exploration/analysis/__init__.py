"""From daily totals to the report: describe a `Study`, add its days to a `Tally`, and call `report_on`."""

from exploration.analysis.study import Check, Report, Study
from exploration.analysis.summary import report_on
from exploration.analysis.tally import Tally

__all__ = ["Check", "Report", "Study", "Tally", "report_on"]
