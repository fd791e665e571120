"""From logs to a report, and from a report to its files."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from motewise._common import kinds
from motewise._common.names import fold, quoted, suggestion
from motewise._common.output import refuse_overwrite, whole_file
from motewise.errors import MotewiseError
from motewise.report.comparison import HandOptions
from motewise.report.from_log import surveys, unobserved
from motewise.report.logs import SiteLogs, find_sites, site_log
from motewise.report.options import Options
from motewise.report.sheets import COUNT_SHEETS, sheets, write_csv
from motewise.report.survey import Survey

if TYPE_CHECKING:  # imported on use, since it loads the audio and site libraries
    from motewise.report.hand_count import HandTable

MAX_PASSES_UNASKED = 1_000_000  # a spreadsheet opens little more
Logs = str | Path | Sequence[str | Path]


class Before(NamedTuple):
    """An earlier survey or period to compare with. With no logs of its own, it is in the report's."""

    logs: Logs = ()
    start: date | datetime | None = None
    end: date | datetime | None = None


@dataclass
class Report:
    """`surveys` has, for each site by name, its dated count and then its undated runs."""

    surveys: list[Survey]
    options: Options
    inputs: list[Path]
    remark: str = ""  # shown under the title

    @property
    def has_many_passes(self) -> bool:
        return sum(len(survey.traffic.time_ms) for survey in self.surveys) > MAX_PASSES_UNASKED

    def html(self, sheet_names: Sequence[str] = ()) -> str:
        from motewise.report.page import render_report

        return render_report(self.surveys, self.inputs, self.remark, sheet_names)

    def write(self, page: str | Path, passes: bool | None = None) -> list[Path]:
        """Write a workbook, or a page with CSV files beside it: all of them or none. Returns the paths, `page` first.

        `passes` is whether to give a row for each vehicle. By default it does, unless there are very many.
        """
        page = check_page_name(page)
        data = sheets(self.surveys, not self.has_many_passes if passes is None else passes)
        is_workbook = page.suffix.lower() == ".xlsx"
        paths = [] if is_workbook else [page.with_name(f"{page.stem}-{sheet.name}.csv") for sheet in data]
        refuse_overwrite(page, *self.inputs)
        for path, sheet in zip(paths, data, strict=False):
            refuse_overwrite(path, *self.inputs, kind=sheet.kind)
        with ExitStack() as stack:
            draft = stack.enter_context(whole_file(page))
            if is_workbook:
                from motewise.report.contents import contents
                from motewise.report.workbook import write_workbook

                write_workbook(draft, contents(self.surveys), data, self.remark)
            else:
                draft.write_text(self.html([path.name for path in paths]), encoding="utf-8")
                for path, sheet in zip(paths, data, strict=True):
                    write_csv(stack.enter_context(whole_file(path, sheet.kind)), sheet)
        return [page, *paths]


def check_page_name(page: str | Path) -> Path:
    """A folder gets report.html. Any other ending is more likely a log or a table than a report."""
    page = Path(page)
    if page.is_dir() or not page.suffix:
        page /= "report.html"
    if page.suffix.lower() not in (".html", ".htm", ".xlsx"):
        raise MotewiseError(f"{page} does not end in .html or .xlsx; name the page, the workbook, or a folder")
    is_workbook = page.suffix.lower() == ".xlsx"
    refuse_overwrite(page, kind=kinds.WORKBOOK if is_workbook else kinds.REPORT)
    for name in () if is_workbook else COUNT_SHEETS:  # the others depend on the surveys, and wait for `write`
        refuse_overwrite(page.with_name(f"{page.stem}-{name}.csv"), kind=kinds.COUNTS)
    return page


def build_report(
    logs: Logs,
    options: Options | None = None,
    *,
    sites: Sequence[str] = (),
    against: str | Path | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    hand_options: HandOptions | None = None,
    before: Before | None = None,
) -> Report:
    """Count every site in the logs, or the named ones. A record that is in several logs counts once."""
    options, paths = options or Options(), _paths(logs)
    if options.speed_limit is not None and not 0 < options.speed_limit <= 400:
        raise MotewiseError(f"--speed-limit is {options.speed_limit:g}; give more than 0 and at most 400")
    found = find_sites(paths)
    names = list(dict.fromkeys(_site(name, list(found), "--site") for name in sites)) or list(found)
    chosen = {name: found[name] for name in names}
    if options.mph is None:
        infos = [each.site for layouts in chosen.values() for each in layouts]
        in_mph = any(info.speed_limit_mph for info in infos) and not any(info.speed_limit_kmh for info in infos)
        options = replace(options, mph=in_mph and not options.speed_limit)
    if before and not before.logs:
        before, options = _adjoining(before, options)
    hand, checked = None, []
    if against is not None:
        from motewise.report.hand_count import HandTable

        hand = HandTable(Path(against), decimal, date_order, hand_options)
        checked = [_site(name, list(found), str(against)) for name in sorted(hand.sites)] or names
        if len(names) > 1 and not hand.sites:
            raise MotewiseError(f"{against} does not say which site it is for; add a site column, or give --site")
    report = Report(_surveys(chosen, options, paths), options, paths + ([hand.table.path] if hand else []))
    for name in checked:
        if hand and name in names:
            _check_by_hand([survey for survey in report.surveys if survey.site.name == name], hand)
    if before:
        report.inputs += [path for path in _paths(before.logs) if path not in paths]
        _add_before(report, _paths(before.logs) or paths, replace(options, start=before.start, end=before.end))
    _check_options(report)
    return report


def _paths(logs: Logs) -> list[Path]:
    return [Path(logs)] if isinstance(logs, str | Path) else list(map(Path, logs))


def _site(name: str, known: list[str], where: str) -> str:
    matches = [name] if name in known else [each for each in known if fold(each) == fold(name.removeprefix("'"))]
    if not matches:
        raise MotewiseError(f"{where}: the logs have no site {quoted(name)}; {suggestion(name, known)}")
    return matches[0]


def _surveys(sites: dict[str, list[SiteLogs]], options: Options, paths: list[Path]) -> list[Survey]:
    """Every site has at least one, even if nothing was observed there."""
    by_site = {name: _site_surveys(layouts, options) for name, layouts in sites.items()}
    times_ms = [ms for found in by_site.values() for s in found if not s.run for ms in (s.start_ms, s.end_ms)]
    asked = bool(options.start or options.end)
    for name, found in by_site.items():
        if all(survey.run for survey in found) and (asked or (times_ms and not found)):
            found.insert(0, unobserved(sites[name][-1].site, options, times_ms))
    if not any(by_site.values()):
        raise MotewiseError(
            f"{', '.join(map(str, paths))}: nothing was observed; fill it with `monitor` or `replay --log`"
        )
    return [survey for found in by_site.values() for survey in found]


def _site_surveys(layouts: list[SiteLogs], options: Options) -> list[Survey]:
    """Each layout has its own, so that none is labelled with another's directions."""
    found: list[Survey] = []
    for each in layouts:
        with site_log(each) as log:
            own = list(surveys(log, each.site, options))
        for survey in own[:1]:
            survey.notes += each.notes
        found += own
    dated = sorted((survey for survey in found if not survey.run), key=lambda survey: survey.first_ms)
    for number, survey in enumerate(dated if len(dated) > 1 else (), 1):
        survey.layout_number = number
        survey.notes.append(
            f"The logs give this site's name {len(dated)} different layouts or sets of directions, so each is reported "
            "apart. If they are different places, give each its own name."
        )
    runs = [survey for survey in found if survey.run]
    for number, survey in enumerate(runs if len(layouts) > 1 else (), 1):
        survey.run_number = number
    return dated + runs


def _check_by_hand(own: list[Survey], hand: "HandTable") -> None:
    from motewise.report.against import compare

    own = [survey for survey in own if survey.traffic.stretches or survey.total] or own
    if len(own) > 1 and own[0].run:
        raise MotewiseError(
            f"{hand.path} could be for any of the undated runs of {quoted(own[0].site.name)}; date them with "
            "`replay --start` or `monitor --switched-on`"
        )
    if own and own[0].layout_number:
        raise MotewiseError(
            f"{hand.path} could be for any layout of {quoted(own[0].site.name)}; choose one with --from and --to"
        )
    for survey in own[:1]:
        survey.comparison = compare(hand.read(survey), survey, survey.traffic)


def _adjoining(before: Before, options: Options) -> tuple[Before, Options]:
    """Two periods of the same logs meet, unless both bounds between them are given."""
    if before.end and not options.start:
        options = replace(options, start=before.end if isinstance(before.end, datetime) else before.end + timedelta(1))
    if not options.start:
        raise MotewiseError("nothing says where before ends and after begins; give --before-to or --from")
    end = options.start if isinstance(options.start, datetime) else options.start - timedelta(1)
    return before._replace(end=before.end or end), options


def _add_before(report: Report, paths: list[Path], options: Options) -> None:
    """Sites are matched by name, unless there is only one on each side."""
    found = find_sites(paths)
    afters = [survey for survey in report.surveys if not survey.run and survey.is_road]
    alone = len(found) == len({survey.site.name for survey in afters}) == 1
    for after in afters:
        layouts = next(iter(found.values())) if alone else found.get(after.site.name, [])
        earlier = [survey for survey in _site_surveys(layouts, options) if not survey.run and survey.counted]
        after.before = before = max(earlier, key=lambda survey: survey.observed_ms, default=None)
        if before is None:
            after.notes.append("Nothing was observed at this site before, so there is no comparison.")
        elif before.site.name == after.site.name and before.first_ms < after.end_ms and after.first_ms < before.end_ms:
            raise MotewiseError(
                f"before and after overlap at {quoted(after.site.name)}; part them with --before-to and --from"
            )
    if not any(after.before for after in afters):
        raise MotewiseError(
            f"{', '.join(map(str, paths))}: no site of the report has a dated count to compare with; check --before, "
            "--before-from and --before-to"
        )


def _check_options(report: Report) -> None:
    """A class or a day that matches nothing is a slip."""
    every = [*report.surveys, *(survey.before for survey in report.surveys if survey.before)]
    classes = [name for survey in every for name in (*survey.site.classes, *survey.classes)]
    for name in report.options.heavy or ():
        if fold(name) not in map(fold, classes):
            raise MotewiseError(f"--heavy names {quoted(name)}, which is no class; {suggestion(name, classes)}")
    for day in report.options.exclude:
        if not any(day in survey.dates for survey in every if not survey.run):
            raise MotewiseError(f"--exclude {day} is not a day of the report; check the date")
