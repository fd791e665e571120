"""Type-checks the core and the firmware against the ESP32's own library: `python -m tools.targets.check_device_types`.

The stubs replace Python's standard library, so they are installed into the cache and not the environment.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from motewise.runtimes import MICROPYTHON_VERSION, cache_folder, device_sources
from motewise.runtimes.cache import cached

_SETTINGS = """[mypy]
custom_typeshed_dir = {stubs}
mypy_path = {stubs}/board, {roots}
cache_dir = {cache}
no_site_packages = True
explicit_package_bases = True
disallow_untyped_defs = True
check_untyped_defs = True
follow_imports = silent
follow_imports_for_stubs = True
platform = esp32

[mypy-ulab.*]
ignore_missing_imports = True
"""


def _install(folder: Path) -> None:
    uv = shutil.which("uv")
    pip = [uv, "pip"] if uv else [sys.executable, "-m", "pip"]
    board = folder / "board"
    package = f"micropython-esp32-stubs=={MICROPYTHON_VERSION}.*"
    subprocess.run(
        [*pip, "install", "-q", *(["--python", sys.executable] if uv else []), "--target", str(board), package],
        check=True,
    )
    for name in ("stdlib", "stubs"):
        (board / name).rename(folder / name)
    # The stubs make ticks opaque. On a board they are integers, and the core does their arithmetic itself.
    ticks = board / "_mpy_shed" / "time_mp.pyi"
    ticks.write_text(ticks.read_text("utf-8").replace("class _TicksMs:", "_TicksMs = int\nclass _Unused:"), "utf-8")


def main() -> int:
    stubs = cached(f"esp32-stubs-{MICROPYTHON_VERSION}", _install)
    sources = device_sources()
    roots = {str(path.parents[name.count("/")]) for name, path in sources.items()}
    settings = stubs / "mypy.ini"
    settings.write_text(_SETTINGS.format(stubs=stubs, roots=", ".join(sorted(roots)), cache=cache_folder() / "mypy"))
    return subprocess.run([sys.executable, "-m", "mypy", "--config-file", settings, *sources.values()]).returncode


if __name__ == "__main__":
    sys.exit(main())
