import json

from motewise.cluster import choose_methods, head_config
from motewise.road.models import load_road_model
from motewise.synth import street
from tests.core.store import unix


def test_a_sixteen_node_head_with_journal_and_console_needs_little_more_than_it_starts_with(tmp_path):
    site, model = street(nodes=16), load_road_model("starter")
    config = head_config(site, bytes(16), choose_methods(model, site)) | {"site": site.name}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "head.bin").write_bytes(model.for_head().to_bytes())
    with unix.start("on_unix_heap.py", tmp_path) as process:
        printed = process.stdout.read().decode()
    assert process.returncode == 0, printed
    grown_bytes, lines, journal_bytes, _ = printed.split()
    assert int(lines) >= 1599 // 8 + 1599 - 16, "an answer to each command, and a live line at each step"
    assert int(grown_bytes) < 4608, "with 64-bit words, so half of it on a chip"
    assert int(journal_bytes) > 40 * 6
