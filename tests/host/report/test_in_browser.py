"""The pages in headless Chromium."""

import sqlite3
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from motewise.recording import open_recording
from motewise.replay import replay
from motewise.replay.diagnostic import write_diagnostic
from motewise.replay.mistakes import mistakes
from motewise.report import Options, build_report
from motewise.road import load_road_model
from tests.host.report.logs import DAY, HOUR, ODD, SITE, autumn, ms, traffic, write

CUT_OFF = """[...document.querySelectorAll("td, th, dd, .scroll")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent.slice(0, 40))"""
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run"]


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def visit(browser, path):
    """Fails if the page complains, asks for anything, or has anything cut off on a phone or a desktop."""
    context = browser.new_context(offline=True)
    page, trouble = context.new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or trouble.append(request.url))
    page.goto(path.as_uri())
    for width in 390, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CUT_OFF) == []
    yield page
    assert not trouble
    context.close()


def test_the_page_shows_the_count_and_its_gaps(browser, program, tmp_path):
    log = autumn(tmp_path / "count.db")
    (tmp_path / "hand.csv").write_text("start,light,heavy\n2027-10-30 08:00,9,4\n2027-10-30 14:00,8,3")
    path = build_report(log, Options(speed_limit=50), against=tmp_path / "hand.csv").write(tmp_path)[0]
    (dated,) = sqlite3.connect(log).execute("SELECT count(time_ms) FROM passes").fetchone()
    with visit(browser, path) as page:
        assert page.locator(".totals .total td").nth(3).inner_text() == f"{dated:,}"
        assert page.locator(".cards dd").first.inner_text().startswith(f"{dated:,}")
        gaps = page.locator("figure").first.locator(".outage")
        assert gaps.count() == 2 and gaps.first.bounding_box()["width"] > 20
        assert page.locator("figure").first.locator(".plot .unreliable").count() >= 1
        page.get_by_text("15-minute counts").click()
        quarters = page.locator("table.counts").last
        assert "not observed" in quarters.locator("tr", has_text="Sat 30 Oct, 14:00").inner_text()
        partial = quarters.locator("tr", has_text="Sat 30 Oct, 13:30").inner_text()
        assert "≥" in partial and "66%" in partial
        assert page.locator(".against").count() == 1


@pytest.mark.slow
def test_a_week_of_three_sites_fits_and_each_prints_on_six_named_pages(browser, program, tmp_path):
    names = ["Abbey Road", 'Mill "Lane" </style>', "Station Road, between High Street and the level crossing"]
    start = ms("2027-10-25T00:00+01:00")
    edges = [start + hours * HOUR for hours in (0, 30, 33, 80, 81, 100, 110, 169)]
    states = [((1, 2), False), ((), False), ((1, 2), False), ((1, 2), "queue"), ((1, 2), False), ((1,), False)]
    spans = [(a, b, *state) for a, b, state in zip(edges, edges[1:], [*states, states[0]], strict=False)]
    for name in names:
        site = SITE._replace(name=name, directions=("northbound", "towards the bypass"), notes="Dry. " * 30)
        write(tmp_path / "count.db", site, traffic(site, spans, per_hour=45), name)
    path = tmp_path / "report.html"
    path.write_text(build_report(tmp_path / "count.db", Options(speed_limit=50)).html(), "utf-8")
    with visit(browser, path) as page:
        page.pdf(path=tmp_path / "print.pdf", format="A4")
    printed = subprocess.check_output([program("pdftotext"), "-layout", tmp_path / "print.pdf", "-"], text=True)
    _, *pages, _ = printed.split("\f")
    by_site = [[text for text in pages if text.lstrip().startswith(name)] for name in names]
    assert sum(map(len, by_site)) == len(pages) and max(map(len, by_site)) <= 6
    first, *_, last = by_site[0]
    assert "How it was counted" in first and "dBFS" not in first and "dBFS" in last


def test_names_stay_text_and_a_year_stays_small(browser, tmp_path):
    start = ms("2027-01-01T00:00Z")
    year = write(tmp_path / "year.db", SITE, traffic(SITE, [(start, start + 365 * DAY, (1, 2), False)], per_hour=2))
    path = tmp_path / "report.html"
    path.write_text(build_report([autumn(tmp_path / "<b>.db", ODD), year]).html(), "utf-8")
    assert path.stat().st_size < 500_000
    with visit(browser, path) as page:
        assert page.locator("script, img, b").count() == 0
        assert page.locator("h1").all_inner_texts() == ["All sites", ODD.name, SITE.name]
        totals = page.locator(".totals").first.inner_text()
        assert all(name in totals for name in ODD.classes + ODD.directions)
        assert page.locator("image").count() == 1


def test_the_diagnostic_view(browser, scene, tmp_path):
    model, recording = load_road_model("starter"), open_recording(scene)
    recording.site = recording.site.model_copy(update={"name": ODD.name, "directions": ODD.directions})
    result = replay(model, recording)
    del result.passes[0]
    write_diagnostic(tmp_path / "view.html", result, recording, model.meta["signal"])
    with visit(browser, tmp_path / "view.html") as page:
        assert page.locator("h1").inner_text() == ODD.name and page.locator("script, b").count() == 0
        assert page.locator(".strip image").count() == 2
        assert page.locator(".strip circle").count() == len(result.passes) + len(recording.labels)
        assert page.locator(".mistakes tbody tr").count() == len(mistakes(result, recording.labels)) > 0
        assert "(missed)" in page.locator(".confusion").first.inner_text()
