"""The roadside self-test.

from motewise.check import check
from motewise.site import load_site

for finding in check(load_site("site.toml"), days=7):
    print(finding.board, finding.topic, finding.verdict, finding.text)
"""

from motewise.check.batteries import battery_findings
from motewise.check.findings import FAIL, OK, UNKNOWN, WARN, Finding
from motewise.check.listening import check
from motewise.check.order import OrderEvidence, judge_order

__all__ = ["FAIL", "OK", "UNKNOWN", "WARN", "Finding", "OrderEvidence", "battery_findings", "check", "judge_order"]
