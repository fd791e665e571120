"""From logs to a report, and from a report to its files."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from motewise._common.kinds import COUNTS, REPORT
from motewise._common.names import fold, quoted, suggestion
from motewise._common.output import refuse_overwrite, whole_file
from motewise.errors import MotewiseError
from motewise.report import sheets
from motewise.report.logs import site_log, site_names
from motewise.report.survey import Options, Survey, surveys

if TYPE_CHECKING:  # imported on use, since it loads the audio and site libraries
    from motewise.report.hand_count import HandTable


@dataclass
class Report:
    """`surveys` has, for each site by name, its dated count and then its undated runs."""

    surveys: list[Survey]
    options: Options
    inputs: list[Path]
    remark: str = ""  # shown under the title

    def html(self, sheet_names: Sequence[str] = ()) -> str:
        from motewise.report.page import render_report

        return render_report(self.surveys, self.options, self.inputs, self.remark, sheet_names)

    def write(self, page: str | Path) -> list[Path]:
        """Write the page, and the CSV files beside it: all of them or none. Returns their paths, the page first."""
        page = check_page_name(page)
        roads = [survey for survey in self.surveys if survey.is_road]
        kinds = [*(sheets.PERIODS if roads else ()), *["against"] * any(survey.comparison for survey in roads)]
        paths = {kind: page.with_name(f"{page.stem}-{kind}.csv") for kind in kinds}
        for path in (page, *paths.values()):
            refuse_overwrite(path, *self.inputs)
        with ExitStack() as stack:
            text = self.html([path.name for path in paths.values()])
            stack.enter_context(whole_file(page)).write_text(text, encoding="utf-8")
            for kind, path in paths.items():
                temporary = stack.enter_context(whole_file(path))
                if kind in sheets.PERIODS:
                    sheets.write_counts(temporary, roads, kind, self.options)
                else:
                    sheets.write_comparison(temporary, roads)
        return [page, *paths.values()]


def check_page_name(page: str | Path) -> Path:
    """A folder gets report.html. Any other ending is more likely a log or a table than a page."""
    page = Path(page)
    if page.is_dir() or not page.suffix:
        page /= "report.html"
    if page.suffix.lower() not in (".html", ".htm"):
        raise MotewiseError(f"{page} does not end in .html; name the page, or a folder for it")
    refuse_overwrite(page, kind=REPORT)
    for period in sheets.PERIODS:
        refuse_overwrite(page.with_name(f"{page.stem}-{period}.csv"), kind=COUNTS)
    return page


def build_report(
    logs: str | Path | Sequence[str | Path],
    options: Options | None = None,
    *,
    sites: Sequence[str] = (),
    against: str | Path | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Report:
    """Count every site in the logs, or the named ones. A record that is in several logs counts once."""
    options = options or Options()
    paths = [Path(logs)] if isinstance(logs, str | Path) else list(map(Path, logs))
    if options.speed_limit is not None and not 0 < options.speed_limit <= 400:
        raise MotewiseError(f"--speed-limit is {options.speed_limit:g}; give more than 0 and at most 400")
    found = site_names(paths)
    names = list(dict.fromkeys(_site(name, list(found), "--site") for name in sites)) or list(found)
    hand, checked = None, []
    if against is not None:
        from motewise.report.hand_count import HandTable

        hand = HandTable(Path(against), decimal, date_order)
        checked = [_site(name, list(found), str(against)) for name in sorted(hand.sites)] or names
        if len(names) > 1 and not hand.sites:
            raise MotewiseError(f"{against} does not say which site it is for; add a site column, or give --site")
    report = Report([], options, paths + ([hand.table.path] if hand else []))
    for name in names:
        report.surveys += _site_surveys(name, found[name], options, hand if name in checked else None)
    if not report.surveys:
        hint = "widen --from and --to" if options.start or options.end else "fill it with `monitor` or `replay --log`"
        raise MotewiseError(f"{', '.join(map(str, paths))}: nothing was observed; {hint}")
    classes = [name for survey in report.surveys for name in (*survey.site.classes, *survey.classes)]
    for name in options.heavy or ():
        if fold(name) not in map(fold, classes):
            raise MotewiseError(f"--heavy names {quoted(name)}, which is no class; {suggestion(name, classes)}")
    return report


def _site(name: str, known: list[str], where: str) -> str:
    matches = [name] if name in known else [each for each in known if fold(each) == fold(name.removeprefix("'"))]
    if not matches:
        raise MotewiseError(f"{where}: the logs have no site {quoted(name)}; {suggestion(name, known)}")
    return matches[0]


def _site_surveys(name: str, paths: list[Path], options: Options, hand: "HandTable | None") -> list[Survey]:
    found: list[Survey] = []
    with site_log(name, paths) as (log, site):
        for survey, traffic in surveys(log, site, options):
            if hand and not found:
                from motewise.report.against import compare

                survey.comparison = compare(hand.read(survey), survey, traffic)
            elif hand and found[0].run:
                raise MotewiseError(
                    f"{hand.path} could be for any of the undated runs of {quoted(name)}; date them with "
                    "`replay --start` or `monitor --switched-on`"
                )
            found.append(survey)
    return found
