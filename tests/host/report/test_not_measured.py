"""What dead nodes leave unmeasured is never zero."""

from motewise.log import Coverage, NodeInfo, Pass
from tests.host.report.logs import HOUR, MINUTE, SITE, ms, read_csv, write

START = ms("2027-03-02T07:00Z")
FOUR = SITE._replace(nodes=(NodeInfo(0), *(NodeInfo(n, 20 * n, 6) for n in (1, 2, 3, 4))))


def test_three_dead_nodes_of_four(cli, tmp_path):
    """All four hear the first 70 minutes. Node 1 goes on alone, and hears nothing in the last quarter."""
    died = START + 70 * MINUTE
    records = [Coverage(0, START, died, (1, 2, 3, 4)), Coverage(1, died, START + 2 * HOUR, (1,))]
    records += [Pass(n, START + n * MINUTE, "light", 1 - 2 * (n % 2), 40.0) for n in range(70)]
    records += [Pass(n, START + n * MINUTE, "light") for n in range(70, 105)]
    done = cli("report", write(tmp_path / "count.db", FOUR, records), cwd=tmp_path)
    assert "directions and speeds not measured for 50 min" in done.stdout
    top = (tmp_path / "report.html").read_text("utf-8").split('<dl class="cards">')[0]
    assert all("Directions and speeds were not measured" in text for text in (top, done.stderr))
    rows = {(row["start"][11:16], row["direction"]): row for row in read_csv(tmp_path / "report-15min.csv")}
    alone = [row for key, row in rows.items() if key[0] >= "08:15"]
    assert {(row["nodes_up"], row["cause"], row["mean_kmh"], row["v85_kmh"]) for row in alone} == {
        ("1", "too few nodes", "", "")
    }
    assert {key: (row["status"], row["total"]) for key, row in rows.items() if key[0] >= "07:45"} == {
        ("07:45", "north"): ("complete", "7"),
        ("07:45", "south"): ("complete", "8"),
        ("07:45", "unknown"): ("complete", "0"),
        ("08:00", "north"): ("partial", "5"),
        ("08:00", "south"): ("partial", "5"),
        ("08:00", "unknown"): ("partial", "5"),
        **{(time, way): ("missing", "") for time in ("08:15", "08:30", "08:45") for way in ("north", "south")},
        ("08:15", "unknown"): ("partial", "15"),
        ("08:30", "unknown"): ("partial", "15"),
        ("08:45", "unknown"): ("partial", "0"),
    }
