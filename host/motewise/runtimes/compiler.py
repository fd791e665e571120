"""Compiles the core and the firmware to .mpy files."""

import hashlib
import importlib.util
import platform
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.runtimes.cache import cached

_PACKAGES = ("motewise_core", "motewise_device")
_HOST_ONLY = "motewise_core/_numba.py"


def device_sources() -> dict[str, Path]:
    """Every file that a board may need, by its path there, such as `motewise_core/features/fft.py`."""
    sources: dict[str, Path] = {}
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        sources |= {path.relative_to(folder.parent).as_posix(): path for path in sorted(folder.rglob("*.py"))}
    del sources[_HOST_ONLY]
    return sources


def host_arch() -> str:
    """The architecture name for this machine's unix port."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        raise MotewiseError(
            f"MicroPython has no viper compiler for {platform.machine()}. Use an x86-64 machine, or the host runtime."
        )
    return "x64"


def cross_compile(arch: str | None = None, sources: Mapping[str, Path | bytes] | None = None) -> Path:
    """A cached folder of .mpy files, laid out as on a board and fit for MICROPYPATH. Do not change it.

    `arch` is "xtensawin", "rv32imc" or, by default, the unix port's. `sources` defaults to `device_sources()`.
    """
    arch = arch or host_arch()
    files = device_sources() if sources is None else sources
    texts = {name: file if isinstance(file, bytes) else file.read_bytes() for name, file in files.items()}
    keys = {name: _digest(_compiler_version(), arch, name, _source_name(name), text) for name, text in texts.items()}

    def gather(folder: Path) -> None:
        for name, text in texts.items():
            compiled = cached(f"mpy/files/{keys[name]}", partial(_compile, arch, name, text))
            target = (folder / name).with_suffix(".mpy")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(compiled / "module.mpy", target)

    return cached(f"mpy/{arch}-{_digest(sorted(keys.values()))}", gather)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@cache
def _compiler_version() -> str:
    from importlib.metadata import version

    return version("mpy-cross")


def _source_name(path: str) -> str:
    """For tracebacks. A board keeps each module's name anyway, and the path would be one more string on its heap."""
    is_ours = path.partition("/")[0] in _PACKAGES
    return module_name(path) if is_ours else path


def module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _compile(arch: str, name: str, text: bytes, folder: Path) -> None:
    import mpy_cross

    source = folder / "module.py"
    source.write_bytes(text)
    command = [mpy_cross.mpy_cross, f"-march={arch}", "-s", _source_name(name), "-o", "module.mpy", source.name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise MotewiseError(f"{name} does not compile for {arch}: {' '.join((done.stderr or done.stdout).split())}")
    source.unlink()
