from dataclasses import replace

from motewise import demo
from motewise.report import build_report
from tests.host.report.logs import read_csv


def test_the_demo_ends_with_a_report(monkeypatch, tmp_path):
    for name, minutes in ("_TRAIN", 3), ("_STREET", 1), ("_HOUR", 2):
        monkeypatch.setattr(demo, name, replace(getattr(demo, name), minutes=minutes))
    done = demo.demo(tmp_path)
    assert [row["policy"] for row in done.policies] == ["always", "paper", "thrifty"]
    page = done.report.read_text("utf-8")
    assert "Demo Street" in page and "synthetic" in page and (tmp_path / "diagnostic.html").exists()
    total = sum(int(row["total"]) for row in read_csv(tmp_path / "report-15min.csv"))
    assert 0 < total == build_report(tmp_path / "demo.db").surveys[0].total
