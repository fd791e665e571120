import json

from motewise.road.cluster import choose_methods, head_config, load_road_model
from motewise.synth import street
from tests.gateway import unix


def test_a_sixteen_node_head_with_journal_and_console_runs_in_128_kb(tmp_path):
    site, model = street(nodes=16), load_road_model("starter")
    config = head_config(site, bytes(16), choose_methods(model, site)) | {"site": site.name}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "head.bin").write_bytes(model.for_head().to_bytes())
    with unix.start("on_unix_heap.py", tmp_path, heap="128k") as process:
        printed = process.stdout.read().decode()
    assert process.returncode == 0, printed
    print(printed)
    _, lines, journal_bytes, _ = printed.split()
    assert int(lines) >= 1599 // 8 + 1599 - 16, "an answer to each command, and news at each step"
    assert int(journal_bytes) > 40 * 6
