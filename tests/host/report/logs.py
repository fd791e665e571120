"""Small logs whose contents the tests know."""

import csv
import random
from datetime import datetime

from motewise.log import Coverage, Health, NodeInfo, Pass, SiteInfo, Source, Undated, open_log

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
NODES = (NodeInfo(0, None, None, 20000, "esp32"), NodeInfo(1, 0, 6, 3000, "esp32"), NodeInfo(2, 20, 6, 3000, "esp32"))
SITE = SiteInfo("Mill Lane", "Europe/London", ("light", "heavy"), ("north", "south"), NODES, (-10, 30))
ODD = SITE._replace(
    name="<script>alert(1)</script> a/#+ '; DROP TABLE passes;--",
    classes=("=1+1", "大型车", '<img src="x">', "{{ 7*7 }}", "total"),
    directions=("</svg><b>+x", '@SUM(A1),"شمال"'),
)


def ms(text):
    return round(1000 * datetime.fromisoformat(text).timestamp())


def traffic(site, spans, per_hour=60, seed=0):
    """Coverage for each (start, end, nodes up, unreliable), with passes wherever a node is up. One measures nothing."""
    pick = random.Random(seed)
    for start, end, up, unreliable in spans:
        yield Coverage(start, start, end, up, unreliable)
        for time in pick.sample(range(start, end), (end - start) * per_hour // HOUR if up else 0):
            name = pick.choice([*site.classes, site.classes[0], None])
            speed = pick.choice([None, *[round(pick.uniform(20, 70), 1)] * 4])
            measured = pick.choice([1, 1, 1, 1, -1, -1, -1, -1, None]), speed
            yield Pass(time, time, name, *(measured if len(up) > 1 else ()))


def write(path, site, records, source="head:1"):
    with open_log(path, write=True) as log:
        log.describe(site)
        log.add(Source(source, site.name), records)
    return path


def autumn(path, site=SITE):
    """Three days over the end of summer time, with a power cut, deaf nodes, a queue and an undated run."""
    times = ["30T06:07", "30T12:40", "30T15:20", "31T09:00", "31T09:50", "31T17:00", "31T17:20"]
    at = [ms(f"2027-10-{time}Z") for time in times] + [ms("2027-11-01T10:00Z")]
    spans = [
        (at[0], at[1], (1, 2), False),
        (at[2], at[3], (1, 2), False),
        (at[3], at[4], (), False),
        (at[4], at[5], (1,), False),
        (at[5], at[6], (1, 2), True),
        (at[6], at[7], (1, 2), False),
    ]
    health = [
        Health(n, at[2] + n * HOUR, at[2] + (n + 1) * HOUR, 1, 3900 - 10 * n, 100, 60, 5, HOUR // 4, -70.0)
        for n in range(41)
    ]
    health[3] = health[3]._replace(flags=("clipping",))
    write(path, site, [*traffic(site, spans), *health], f"{site.name}:1")
    undated = [Pass(n, None, site.classes[0], 1, 40.0, elapsed_ms=n * MINUTE) for n in range(7)]
    run = Undated(0, at[1], at[2], 20 * MINUTE, 7, ((0, 20 * MINUTE, (1, 2), False),))
    return write(path, site, [*undated, run], f"{site.name}:2")


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
