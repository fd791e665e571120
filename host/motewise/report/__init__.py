"""Traffic reports from logs: a self-contained page with CSV files, or a workbook. See docs/report.md.

report = build_report(["count.db"], Options(speed_limit=50), against="hand.csv")
print(report.surveys[0].total, report.surveys[0].peak())
report.write("report.html")
"""

from motewise.report.bins import Bins
from motewise.report.boards import BoardHealth
from motewise.report.build import Before, Report, build_report
from motewise.report.comparison import Comparison, HandOptions
from motewise.report.figures import Peak, Speeds
from motewise.report.options import Options
from motewise.report.survey import Survey

__all__ = [
    "Before",
    "Bins",
    "BoardHealth",
    "Comparison",
    "HandOptions",
    "Options",
    "Peak",
    "Report",
    "Speeds",
    "Survey",
    "build_report",
]
