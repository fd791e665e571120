"""Tables of how far a count can be trusted: its gaps, its check against a hand count, and its boards."""

from collections.abc import Sequence

from motewise.boards.faults import LOW_MV
from motewise.report import tables
from motewise.report.bins import TOLERANCE_MS
from motewise.report.clock import MINUTE_MS, duration
from motewise.report.comparison import Comparison, Pair
from motewise.report.survey import Survey
from motewise.report.tables import NOTHING, Cell, Row, Table, count, names, number, prose, share

_MAX_INTERVALS = 96
_MAX_RUNS = 50


def gap_table(survey: Survey, undated: Sequence[Survey], max_spans: int | None = None) -> Table | None:
    """With `max_spans`, only so many of the longest outages, and of the longest unreliable stretches."""
    clock = survey.clock
    outages = [(start_ms, end_ms, "Not observed") for start_ms, end_ms in survey.outages]
    unreliable = [
        (start_ms, end_ms, f"Unreliable: {cause}")
        for cause, spans in survey.traffic.causes.items()
        for start_ms, end_ms in spans.bounds_ms.tolist()
    ]
    rows = []
    for spans in outages, unreliable:
        for start_ms, end_ms, what in sorted(sorted(spans, key=lambda span: span[0] - span[1])[:max_spans]):
            length = Cell(duration(end_ms - start_ms), (end_ms - start_ms) / MINUTE_MS, '#,##0.0" min"')
            times = [tables.moment(clock, each, end_ms - start_ms < 5 * MINUTE_MS) for each in (start_ms, end_ms)]
            rows.append(Row([Cell(what), *times, length]))
    remark = f"the longest of {len(outages):,} outages and {len(unreliable):,} unreliable stretches"
    cut = len(rows) < len(outages) + len(unreliable)
    for each in undated[:_MAX_RUNS]:
        bounds_ms = each.run[1:3] if each.run else ()
        times = [tables.moment(clock, time_ms) if time_ms else Cell(NOTHING) for time_ms in bounds_ms]
        label = Cell(f"Undated run {each.run_number}, {each.total:,} vehicles, somewhere in")
        rows.append(Row([label, *times, Cell(duration(each.observed_ms))]))
    return Table("Data quality", names("What", "From", "To", "Length"), rows, remark * cut) if rows else None


def _pair_cells(pair: Pair, status: str = "complete") -> list[Cell]:
    if status != "complete":
        counted = Cell(NOTHING) if status == "missing" else count(pair.counted, at_least=True)
        return [number(pair.by_hand), counted, *names("", "", "")]
    geh = number(pair.geh, 1, "bad" if pair.geh >= 5 else "")
    difference = number(pair.counted - pair.by_hand, sign="+")
    return [number(pair.by_hand), number(pair.counted), difference, share(pair.error, 1, "+"), geh]


def hand_count_table(survey: Survey, comparison: Comparison) -> Table:
    clock, total = survey.clock, comparison.total
    rows = [Row([Cell(f"All, {duration(total.length_ms)}"), *_pair_cells(total), Cell("")], "total")] if total else []
    rows += [Row([Cell(name), *_pair_cells(pair), Cell("")]) for name, pair in comparison.parts]
    for each in comparison.intervals[:_MAX_INTERVALS]:
        covered = tables.coverage(each.coverage, each.status == "complete" or each.coverage == 1)
        if each.unreliable:
            covered = covered._replace(state="unreliable")
        label = Cell(clock.period(each.start_ms, each.end_ms))
        rows.append(Row([label, *_pair_cells(each.pair, each.status), covered], each.status))
    notes = ["GEH compares hourly flows; under 5 is the usual mark of agreement.", *comparison.notes[:20]]
    if len(comparison.intervals) > _MAX_INTERVALS:
        notes.append(f"The first {_MAX_INTERVALS} intervals are shown, and the CSV has all.")
    header = names("", "By hand", "Counted", "Difference", "Error", "GEH", "Coverage")
    return Table("Against the hand count", header, rows, comparison.file_name, " ".join(notes))


def board_table(survey: Survey) -> Table:
    rows = []
    for board in survey.boards:
        down_ms = (1 - board.up_share) * (survey.end_ms - survey.start_ms)
        low = board.battery_mv and board.battery_mv < LOW_MV
        faults = ", ".join(f"{name.replace('_', ' ')} ({times}×)" for name, times in board.faults.most_common(6))
        cells = {
            "Board": Cell(f"node {board.node}" + " (the head's board)" * board.has_head if board.node else "head"),
            "Up": tables.coverage(board.up_share, board.up_share > 0 and down_ms <= TOLERANCE_MS),
            "Asleep": share(board.asleep_share, 0),
            "Frames sent per hour": number(board.frames_up_per_hour),
            "Replies per hour": number(board.frames_down_per_hour),
            "Not acked": share(board.unanswered_share),
            "Floor, dBFS": number(board.floor_dbfs),
            "Mean mA": number(board.mean_ma, 1),
            "Battery, mAh": number(board.battery_mah),
            "Days on a full one": number(board.battery_days, 1),
            "Battery, V": number(board.battery_mv and board.battery_mv / 1000, 2, "bad" if low else ""),
            "Days left": number(board.days_left, 1),
            "Faults": prose(faults, bad=True),
        }
        rows.append(Row(list(cells.values())))
    return Table(
        "Boards",
        [*names(*list(cells)[:-1]), prose("Faults")] if rows else [],
        rows,
        "health, radio use and battery forecast",
        "Currents, and days on a full battery, are modelled from each board's profile. Days left follow the recent "
        "fall in its voltage.",
    )
