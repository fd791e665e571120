"""The bytes that flashing a node puts on the serial line, beside mpremote's."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from motewise.flash import build_bundle, flash_board
from motewise.road import load_road_model
from motewise.runtimes import host_arch
from motewise.site import load_site
from motewise.virtual import VirtualCluster
from tools.benchmark.inputs import Inputs, write_bundle
from tools.markdown import print_header

_UART_BYTES_PER_S = 11_520  # 115,200 baud


def print_serial_bytes(inputs: Inputs) -> None:
    site, model = load_site(inputs.need("street-1") / "keyed.toml"), load_road_model("starter")
    with tempfile.TemporaryDirectory() as folder, VirtualCluster(site, folder, reboot_on_open=False) as cluster:
        node = cluster.nodes[1]
        files = build_bundle(site, model, 1, node.hardware.board, host_arch())
        write_bundle(files, Path(folder, "bundle"))
        copy = [sys.executable, "-m", "mpremote", "connect", node.port, "cp", "-r", "bundle", ":"]
        new_channel = site.model_copy(update={"channel": 6})
        jobs: dict[str, Callable[[], object]] = {
            "`mpremote cp -r`": lambda: subprocess.run(copy, cwd=folder, check=True, capture_output=True),
            "`flash`, first time, with verification": lambda: flash_board(site, model, 1, node.port),
            "`flash`, after a change of channel": lambda: flash_board(new_channel, model, 1, node.port),
        }
        size_kb = sum(map(len, files.values())) / 1024
        print_header(f"A node's {size_kb:.0f} kB of files", "Bytes on the line", "UART time")
        for title, job in jobs.items():
            cluster.run_for(3)
            before_bytes = node.line_bytes
            job()
            line_bytes = node.line_bytes - before_bytes
            print(f"| {title} | {line_bytes / 1024:.0f} kB | {line_bytes / _UART_BYTES_PER_S:.1f} s |")
