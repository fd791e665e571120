import random

from motewise.log import open_log
from motewise.monitor import JournalDownload
from motewise_core.radio import wire
from tests.core.store import unix
from tests.core.store.mutations import bad_line, mutated
from tests.core.store.rig import SITE, Rig, worst_error_s

LINES = 100_000


def test_the_head_accepts_none_of_100_000_bad_lines(tmp_path):
    with unix.start("on_unix_fuzz.py", tmp_path, LINES) as process:
        assert process.stdout.read().decode() == f"{LINES}\n"


def test_the_host_accepts_none_of_100_000_bad_lines(tmp_path):
    random.seed(2)
    rig, history, injected = Rig(), [], 0

    def mangle(line):
        nonlocal injected
        if line == b"\n" or line[1:2] == b"A":  # the host's wake-up byte, or a command by its kind's first bits
            return mutated(line) if random.random() < 0.05 else line
        before = [bad_line(history) for _ in range(100 if history else 0)]
        history.append(line)
        injected += len(before)
        return b"".join(before) + (mutated(line) if random.random() < 0.05 else line)

    rig.mangle = mangle
    sent, heard = [], []
    with open_log(tmp_path / "count.db", write=True) as log:
        log.db.execute("PRAGMA synchronous = OFF")
        while injected < LINES:
            link = rig.connect(reboots=True)
            download = JournalDownload(link, log, SITE)
            for _ in range(20):
                rig.run(60, 3)
                link.set_mode(wire.MODE_RECORD)
                sent.append(len(sent))
                rig.gateway.levels(1, 0, sent[-1].to_bytes(4, "little"))
                download.poll()
                heard += [item.value.levels_q4[0] for item in link.live_records()]
        assert worst_error_s(log, rig.truth) < 0.3
    assert heard == sorted(set(heard) & set(sent)) and len(heard) > 0.8 * len(sent)
