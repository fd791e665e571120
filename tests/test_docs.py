"""The manual's links lead somewhere, and its commands, options and names exist."""

import pkgutil
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^ *```.*?```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r'\]\(([^):]+)\)|src="([^"]+)"', prose(page))
    return [(link or source).partition("#") for link, source in found]


@each_page
def test_links_lead_to_a_page_and_a_heading(page):
    def is_whole(name, anchor):
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [name + mark + anchor for name, mark, anchor in links(page) if not is_whole(name, anchor)] == []


def test_the_readme_lists_every_page():
    assert {ROOT / name for name, _, _ in links(PAGES[0])} >= set(PAGES[1:])


def test_the_source_names_pages_that_exist():
    files = (file for folder in ("host", "shared", "firmware", "tools") for file in (ROOT / folder).rglob("*.py"))
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_shown_has_its_options(cli):
    options = {}
    for page in PAGES:
        for line in re.findall(r"(?:^ *|`)motewise ([a-z][^`\n]*)", page.read_text("utf-8"), re.M):
            words = shlex.split(line, comments=True)
            command = tuple(words[: 2 if words[0] in ("events", "fuse", "activity", "locate") else 1])
            options.setdefault(command, set()).update(word for word in words if re.match(r"--?[a-z]", word))
    assert len(options) > 15
    for command, shown in options.items():
        assert shown <= set(re.findall(r"--?[\w-]+", cli(*command, "--help").stdout)), command


def test_the_api_page_s_names_exist():
    rows = re.findall(r"^\| (`motewise.*?) \| (.*) \|$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert len(rows) > 20
    for paths, names in rows:
        modules = [pkgutil.resolve_name(path) for path in re.findall(r"`(.*?)`", paths)]
        without_members = re.sub(r"\(.*?\)|: .*|; a survey has .*", "", names)
        for name in re.findall(r"`(\w+)", without_members):
            assert any(hasattr(module, name) for module in modules), (paths, name)
