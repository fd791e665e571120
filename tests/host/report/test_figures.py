"""The survey's figures against plain sums over the passes and minutes, with outages and clock changes."""

import math
import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from statistics import fmean
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

from motewise.log import Coverage, Pass
from motewise.report import Before, Options, build_report
from motewise.report.change import changes
from motewise.report.contents import contents
from tests.host.report.logs import DAY, HOUR, MINUTE, SITE, ms, read_csv, write

# Each starts two or three days before its clock changes.
PLACES = [
    ("Europe/London", "2027-10-28T09:10Z"),
    ("America/New_York", "2027-03-11T05:00Z"),
    ("Australia/Lord_Howe", "2027-04-01T00:00Z"),
    ("America/Havana", "2027-11-04T04:00Z"),
]
WAYS = {1: "north", -1: "south", None: "unknown"}
STATES = {"off": None, "deaf": ((), False), "alone": ((1,), False), "queue": ((1, 2), "queue")}
UNSHRUNK = [Phase.generate]  # shrinking a failure would take minutes
PERIODS = {"12 h": range(7, 19), "16 h": range(6, 22), "18 h": range(6, 24), "24 h": range(24)}


class Street:
    """A log, and the same facts minute by minute."""

    def __init__(self, folder, place, days, faults, seed, mph):
        zone, start = place
        self.zone, self.per_kmh, self.limit = ZoneInfo(zone), 1 / 1.609344 if mph else 1, 25 if mph else 45
        times = range(ms(start), ms(start) + days * DAY, MINUTE)
        self.minutes = dict.fromkeys(times, ((1, 2), False))
        for first, length, name in faults:
            self.minutes.update(dict.fromkeys(times[1:-1][first : first + length], STATES[name]))
        pick, self.passes = random.Random(seed), []
        for time, state in self.minutes.items():
            if state and state[0] and pick.random() < 0.15:
                measured = pick.choice([1, -1]), pick.choice([None, 45.0, *[round(pick.uniform(3, 180), 1)] * 4])
                name = pick.choice(SITE.classes)
                self.passes.append(Pass(time, time + pick.randrange(MINUTE), name, *measured * (len(state[0]) > 1)))
        coverage = [Coverage.of(time, (time, time + MINUTE, *state)) for time, state in self.minutes.items() if state]
        site = SITE._replace(timezone=zone, **{"speed_limit_mph" if mph else "speed_limit_kmh": self.limit})
        self.log = write(folder / "count.db", site, coverage + self.passes)

    def wall(self, time):
        return datetime.fromtimestamp(time / 1000, self.zone)

    def nodes(self, start, end):
        """How many were up in each minute."""
        return [len((self.minutes.get(time) or [()])[0]) for time in range(start, end, MINUTE)]

    def shown(self, passes):
        return [each.speed_kmh * self.per_kmh for each in passes if each.speed_kmh]

    def mean_hours(self, weekdays, excluded, way):
        """The mean count of each hour, NaN if one of its quarters was never nine tenths measured."""
        counts = Counter(p.time_ms // (15 * MINUTE) for p in self.passes if way in (None, p.direction))
        sums = defaultdict(lambda: [0, 0])
        for quarter in {time // (15 * MINUTE) for time in self.minutes}:
            when, nodes = (
                self.wall(quarter * 15 * MINUTE),
                self.nodes(quarter * 15 * MINUTE, (quarter + 1) * 15 * MINUTE),
            )
            if when.weekday() in weekdays and when.date() != excluded and sum(n > bool(way) for n in nodes) >= 13.5:
                sums[when.hour, when.minute][0] += counts[quarter]
                sums[when.hour, when.minute][1] += sum(n > 0 for n in nodes) / 15
        means = {key: count / share for key, (count, share) in sums.items()}
        return np.array([sum(means.get((hour, minute), math.nan) for minute in (0, 15, 30, 45)) for hour in range(24)])


def same(cell, expected):
    return cell.value is None if math.isnan(expected) else cell.value == pytest.approx(expected)


def v85(speeds):
    return np.percentile(speeds, 85, method="inverted_cdf")


streets = st.fixed_dictionaries(
    {
        "place": st.sampled_from(PLACES),
        "days": st.sampled_from([5, 5, 9]),
        "faults": st.lists(
            st.tuples(st.integers(0, 7000), st.sampled_from([1, 2, 20, 200, 1500]), st.sampled_from(list(STATES))),
            min_size=3,
            max_size=6,
        ),
        "seed": st.integers(0, 99),
        "mph": st.booleans(),
    }
)


@settings(max_examples=8, phases=UNSHRUNK)
@given(streets, st.sampled_from([None, 1, 3]))
def test_totals_averages_peaks_and_speeds(tmp_path_factory, settings, excluded):
    street = Street(tmp_path_factory.mktemp("street"), **settings)
    excluded = excluded and street.wall(min(street.minutes)).date() + timedelta(excluded)
    report = build_report(street.log, Options(exclude=[excluded] if excluded else []))
    (survey,), (tables,) = report.surveys, contents(report.surveys)
    kept = [each for each in street.passes if street.wall(each.time_ms).date() != excluded]
    assert survey.total == len(kept)

    directions = defaultdict(list)
    for each in street.passes:
        directions[street.wall(each.time_ms).date(), street.wall(each.time_ms).hour].append(each.direction)
    for table, way in zip(tables.hours, (None, 1, -1), strict=True):
        five = street.mean_hours(range(5), excluded, way)
        seven = (5 * five + 2 * street.mean_hours((5, 6), excluded, way)) / 7
        walls = [street.wall(each.time_ms) for each in street.passes if way in (None, each.direction)]
        counts = Counter((when.date(), when.hour) for when in walls)
        seen = {
            (when.date(), when.hour)
            for time, state in street.minutes.items()
            if state and len(state[0]) > bool(way)
            for when in [street.wall(time)]
        }
        if way:  # five vehicles or more, and no direction among them
            seen -= {key for key, ways in directions.items() if len(ways) >= 5 and not any(ways)}
        weekdays = [street.mean_hours([day], excluded, way) for day in range(7) if settings["days"] > 7]
        for row, hours in zip(table.rows, [*([hour] for hour in range(24)), *PERIODS.values()], strict=True):
            days = [
                sum(counts[title.value, hour] for hour in hours)
                if seen & {(title.value, h) for h in hours}
                else math.nan
                for title in table.header
                if title.value
            ]
            expected = days + [means[hours].sum() for means in (*weekdays, five, seven)]
            assert all(same(*pair) for pair in zip(row.cells[1:], expected, strict=True))
        if way is None:
            assert [
                same(figure.cell, means.sum())
                for figure, means in zip(tables.key_figures[1:3], (five, seven), strict=True)
            ] == [True] * 2
            for row in tables.daily.rows[:-2]:
                totals = [sum(counts[row.cells[0].value, hour] for hour in hours) for hours in PERIODS.values()]
                assert [cell.value or 0 for cell in row.cells[1:5]] == totals

    times = np.array([each.time_ms for each in street.passes])
    starts = range(survey.start_ms // (15 * MINUTE) * 15 * MINUTE, survey.end_ms - 45 * MINUTE, 15 * MINUTE)
    kinds = {"Weekday morning": (range(5), range(12)), "Weekday afternoon": (range(5), range(12, 24))}
    for row in tables.peaks.rows:
        weekdays, hours = kinds.get(row.cells[0].text, ((5, 6), range(24)))
        assert row.cells[2].value == max(
            ((times >= start) & (times < start + HOUR)).sum()
            for start in starts
            if street.wall(start).weekday() in weekdays
            and street.wall(start).hour in hours
            and excluded not in (street.wall(start).date(), street.wall(start + HOUR - 1).date())
            and np.count_nonzero(street.nodes(start, start + HOUR)) >= 30
        )

    by_hour = defaultdict(list)
    for each in kept:
        by_hour[f"{street.wall(each.time_ms).hour:02}:00"].append(each)
    by_hour["All"] = kept
    for table, way in zip([tables.speeds_by_hour, *tables.speed_bins], (None, 1, -1), strict=True):
        for row in table.rows:
            speeds = street.shown(each for each in by_hour[row.cells[0].text] if way in (None, each.direction))
            cells = {title.text: cell for title, cell in zip(table.header, row.cells, strict=True)}
            figures = [cells[title].value for title in ("Mean", "V85", f"Over {street.limit}")]
            over = [speed > street.limit for speed in speeds]
            assert figures == (pytest.approx([fmean(speeds), v85(speeds), fmean(over)]) if speeds else [None] * 3)
            assert cells["V85"].text.endswith("*") == (0 < len(speeds) < 50)
            if way and speeds:
                edges = [0, *(int(title.text.split("–")[0].rstrip("+")) for title in table.header[2:-3]), 999]
                assert [cell.value for cell in row.cells[1:-3]] == np.histogram(speeds, edges)[0].tolist()


@settings(max_examples=4, phases=UNSHRUNK)
@given(streets)
def test_the_rows_of_the_csv_files(tmp_path_factory, settings):
    folder = tmp_path_factory.mktemp("street")
    street, unit = Street(folder, **settings), "mph" if settings["mph"] else "kmh"
    build_report(street.log).write(folder)
    vehicles = read_csv(folder / "report-passes.csv")
    assert [tuple(row.values())[1:7] for row in vehicles] == [
        (
            street.wall(each.time_ms).isoformat(timespec="milliseconds"),
            WAYS[each.direction],
            each.class_name,
            f"{each.speed_kmh * street.per_kmh:.1f}" if each.speed_kmh else "",
            str(len(nodes)),
            cause or ("too few nodes" if len(nodes) == 1 else ""),
        )
        for each in street.passes
        for nodes, cause in [street.minutes[each.serial]]
    ]
    for name in "speeds", "daily":
        for row in read_csv(folder / f"report-{name}.csv"):
            start, end = ms(row["start"]), ms(row["end"])
            own = [p for p in street.passes if start <= p.time_ms < end and WAYS[p.direction] == row["direction"]]
            speeds, up = street.shown(own), [nodes for nodes in street.nodes(start, end) if nodes]
            assert float(row["nodes_up"] or 0) == pytest.approx(fmean(up or [0]), abs=0.01)
            queue = any(street.minutes.get(time) == STATES["queue"] for time in range(start, end, MINUTE))
            assert row["cause"] == "; ".join(["queue"] * queue + ["too few nodes"] * (1 in up))
            assert float(row[f"mean_{unit}"] or 0) == pytest.approx(fmean(speeds or [0]), abs=0.0501)
            known = speeds or (not own and row["status"] == "complete")
            assert row["over_limit"] == (str(sum(speed > street.limit for speed in speeds)) if known else "")
            if name == "speeds":
                bins = {int(title.split("_")[1]): text for title, text in row.items() if title.startswith(unit)}
                counts = np.histogram(speeds, [*bins, 999])[0]
                assert list(bins.values()) == [str(count) if known else "" for count in counts]
            for title, hours in list(PERIODS.items())[:3] if name == "daily" else ():
                times = [time for time in range(start, end, MINUTE) if street.wall(time).hour in hours]
                whole = all(street.nodes(time, time + 1) == [2] for time in times)
                total = sum(street.wall(each.time_ms).hour in hours for each in own)
                assert row[f"total_{title.replace(' ', '')}"] == (str(total) if whole else "")


@settings(max_examples=3, phases=UNSHRUNK)
@given(st.sampled_from(PLACES), st.integers(0, 99), st.integers(0, 15 * 1440))
def test_before_and_after_is_welchs_test_on_whole_days(tmp_path_factory, place, seed, outage):
    street = Street(tmp_path_factory.mktemp("street"), place, 16, [(outage, 200, "off")], seed, False)
    split = street.wall(min(street.minutes)).date() + timedelta(8)
    (survey,) = build_report(street.log, Options(start=split), before=Before()).surveys
    up, by_day = Counter(), defaultdict(list)
    for time in range(min(street.minutes) - 2 * DAY, max(street.minutes) + 2 * DAY, MINUTE):
        up[street.wall(time).date(), bool(street.minutes.get(time))] += 1
    for each in street.passes:
        by_day[street.wall(each.time_ms).date()].append(each)
    shares = {day: up[day, True] / (up[day, True] + up[day, False]) for day in by_day}
    figures = {
        "Vehicles a day": lambda passes, share: len(passes) / share,
        "V85": lambda passes, _: v85(street.shown(passes)),
        "Mean speed": lambda passes, _: fmean(street.shown(passes)),
        "Over the limit": lambda passes, _: fmean(speed > 45 for speed in street.shown(passes)),
    }
    found = list(changes(survey.before, survey))
    assert {change.figure for change in found} == set(figures)
    for change in found:
        sides = [], []
        for day, passes in by_day.items():
            own = [each for each in passes if change.direction in (None, WAYS[each.direction])]
            if shares[day] >= 0.99 and (day.weekday() > 4) == change.weekend:
                sides[day >= split].append(figures[change.figure](own, shares[day]))
        assert (change.before, change.after) == pytest.approx(tuple(map(fmean, sides)))
        if min(map(len, sides)) < 2:
            assert change.verdict.startswith("too few")
        else:
            test = stats.ttest_ind(*sides, equal_var=False)
            assert change.margin == pytest.approx(np.ptp(test.confidence_interval()) / 2)
            assert change.verdict.startswith("beyond" if test.pvalue < 0.05 else "within")
