import pytest

from tools import figures

PAGE = """# Page

<!-- figures: counter SHARED/data -->
| Stale |
<!-- end -->

Kept.

<!-- figures: other -->
| Untouched |
<!-- end -->
"""


@pytest.fixture
def rewritten(tmp_path, monkeypatch):
    def rewrite(source):
        (tmp_path / "counter.py").write_text(source)
        (tmp_path / "page.md").write_text(PAGE)
        monkeypatch.setattr(figures, "ROOT", tmp_path)
        missed = figures.rewrite(tmp_path / "page.md", {"SHARED": "/a b"}, lambda words: words[0] == "counter")
        return (tmp_path / "page.md").read_text(), missed

    return rewrite


def test_only_the_printed_tables_replace_the_block_even_if_a_target_is_missed(rewritten):
    page, missed = rewritten("import sys\nprint(f'Working\\n| {sys.argv[1]} |\\n|---|\\nDone\\n| 2 |')\nsys.exit(1)")
    assert page == PAGE.replace("| Stale |\n", "\n| /a b/data |\n|---|\n\n| 2 |\n\n")
    assert missed == ["counter SHARED/data"]
    assert rewritten("print('| Met |')")[1] == []


def test_a_tool_that_crashes_halfway_leaves_the_page_alone(rewritten, tmp_path):
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        rewritten("print('| Half |')\n1 / 0")
    assert (tmp_path / "page.md").read_text() == PAGE
