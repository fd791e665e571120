"""`check`'s findings in words, for the terminal."""

from collections import Counter

from motewise.check.findings import FAIL, OK, UNKNOWN, WARN, Finding


def describe_findings(findings: list[Finding], show_all: bool = False) -> str:
    """A line for each finding that the user must read, or for every one, and then the totals."""
    shown = findings if show_all else [finding for finding in findings if _needs_reading(finding)]
    rows = shown if show_all else _join_nodes(shown, {each.board for each in findings if _is_node(each)})
    lines = [f"{board:9}{topic:12}{verdict:9}{text}" for board, topic, verdict, text in rows]
    count = Counter(finding.verdict for finding in findings)
    totals = f"{count[FAIL]} failed, {count[WARN]} warning{'s' * (count[WARN] != 1)}, {count[OK]} passed"
    untested = f", {count[UNKNOWN]} not tested" * bool(count[UNKNOWN])
    return "\n".join([*lines, f"{totals}{untested}." + " --all lists them." * (len(shown) < len(findings))])


def _needs_reading(finding: Finding) -> bool:
    """Even when they pass, these are what the user came to learn, or leave something to do."""
    is_wanted = finding.topic in ("battery", "wifi", "order") or finding[:2] == ("head", "clock")
    return is_wanted or finding.verdict != OK


def _is_node(finding: Finding) -> bool:
    return finding.board.startswith("node")


def _join_nodes(findings: list[Finding], nodes: set[str]) -> list[Finding]:
    """What is true of every node is said once."""
    alike = Counter(finding[1:] for finding in findings if _is_node(finding))
    joined = (
        finding._replace(board="nodes") if _is_node(finding) and alike[finding[1:]] == len(nodes) > 1 else finding
        for finding in findings
    )
    return list(dict.fromkeys(joined))
