"""Runs a script on MicroPython's unix port, or on its WebAssembly port with real ulab.

`python -m tools.targets.ports` fetches both ahead of time.
"""

import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.runtimes import cross_compile, device_sources, micropython_path
from motewise.runtimes.cache import cached
from motewise.runtimes.unix import conda_package
from tools.targets.bytecode import without_viper

_WASM_PACKAGE = "@micropython/micropython-webassembly-pyscript"
_WASM_VERSION = "1.29.0-6"
_NODE_VERSION = "22"
# The port has only a file system in memory: copy the working folder in, and the file `output` out.
_LAUNCHER = """
import fs from "node:fs";
const { loadMicroPython } = await import(process.env.PORT_URL);
const mp = await loadMicroPython();
for (const name of fs.readdirSync(".", { recursive: true }).sort())
    fs.statSync(name).isDirectory() ? mp.FS.mkdir("/" + name) : mp.FS.writeFile("/" + name, fs.readFileSync(name));
try { mp.runPython("import main"); } catch (error) { console.error(error.message); process.exitCode = 1; }
if (mp.FS.analyzePath("/output").exists) fs.writeFileSync("output", mp.FS.readFile("/output"));
"""


class PortError(Exception):
    """The script failed. The message is what the interpreter printed."""


def run_unix(script: str, files: Mapping[str, bytes] = {}, *, viper: bool = True, heap: str = "8m") -> bytes:
    """Run `script` beside `files`. Return the file `output` if it writes one, else what it prints."""
    command = [str(micropython_path()), "-X", f"heapsize={heap}", "main.py"]
    if viper:
        return _run(command, script, files, {"MICROPYPATH": f"{cross_compile(sources=_core_sources())}:.frozen"})
    return _run(command, script, {**_plain_core(), **files}, {"MICROPYPATH": ".frozen"})


def run_wasm(script: str, files: Mapping[str, bytes] = {}) -> bytes:
    """As `run_unix`, on a 32-bit interpreter with ulab. It has no viper, so kernels run as bytecode."""
    command = [_node_program("node"), "--input-type=module", "-e", _LAUNCHER]
    return _run(command, script, {**_plain_core(), **files}, {"PORT_URL": (wasm_folder() / "micropython.mjs").as_uri()})


def _core_sources() -> dict[str, Path]:
    return {name: path for name, path in device_sources().items() if name.startswith("motewise_core/")}


@cache
def _plain_core() -> dict[str, bytes]:
    return {name: without_viper(path.read_text("utf-8")).encode() for name, path in _core_sources().items()}


def _run(command: list[str], script: str, files: Mapping[str, bytes], environment: dict[str, str]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in {**files, "main.py": script.encode()}.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        done = subprocess.run(command, cwd=scratch, env=os.environ | environment, capture_output=True, timeout=600)
        if done.returncode:
            raise PortError(f"exit {done.returncode}\n{(done.stdout + done.stderr).decode(errors='replace')}")
        output = Path(scratch, "output")
        return output.read_bytes() if output.exists() else done.stdout


@cache
def _node_program(name: str) -> str:
    """The system's Node if it is whole and recent enough, else conda-forge's."""
    node, npm = shutil.which("node"), shutil.which("npm")
    if node and npm and int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) >= 20:
        return node if name == "node" else npm
    return str(conda_package("nodejs", _NODE_VERSION) / "bin" / name)


def wasm_folder() -> Path:
    def fill(folder: Path) -> None:
        path = os.pathsep.join([str(Path(_node_program("node")).parent), os.environ.get("PATH", "")])
        command = [_node_program("npm"), "pack", "--loglevel=error", f"{_WASM_PACKAGE}@{_WASM_VERSION}"]
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        if done.returncode:
            raise MotewiseError(f"cannot fetch {_WASM_PACKAGE} with npm. Connect to the internet once.\n{done.stderr}")
        (packed,) = folder.glob("*.tgz")
        with tarfile.open(packed) as archive:
            for name in ("micropython.mjs", "micropython-ulab.wasm"):
                member = archive.extractfile(f"package/{name}")
                assert member
                (folder / name.replace("-ulab", "")).write_bytes(member.read())  # where the loader looks
        packed.unlink()

    return cached(f"micropython-wasm-{_WASM_VERSION}", fill)


if __name__ == "__main__":
    for run in (run_unix, run_wasm):
        print(run("import sys; print(sys.version, 'on', sys.platform)").decode().strip())
