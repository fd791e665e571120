"""Fetches programs from conda-forge into the cache, without root."""

import sys
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.runtimes.cache import cache_folder, cached

MICROPYTHON_VERSION = "1.29.0"


def micropython_path() -> Path:
    """The unix port's executable. The first call downloads it."""
    if sys.platform == "win32":
        raise MotewiseError("MicroPython's unix port does not run on Windows. Use WSL, or the host runtime.")
    return conda_package("micropython", MICROPYTHON_VERSION) / "bin" / "micropython"


def conda_package(name: str, version: str) -> Path:
    """The folder in which a package and its dependencies are installed."""
    entry = f"{name}-{version}"

    async def install(folder: Path) -> None:
        import rattler

        records = await rattler.solve(
            ["conda-forge"],
            [f"{name}={version}"],
            gateway=rattler.Gateway(cache_dir=folder.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            folder,
            cache_dir=folder.parent / "packages",
            show_progress=False,
            alternative_target_prefix=cache_folder() / entry,
        )

    def fill(folder: Path) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        print(f"Fetching {name} {version} into {cache_folder()}", file=sys.stderr)
        try:
            with ThreadPoolExecutor(1) as pool:  # a notebook's own thread already runs an event loop
                pool.submit(asyncio.run, install(folder)).result()
        except Exception as error:  # rattler's exceptions share no base class
            raise MotewiseError(
                f"cannot fetch {name} {version} from conda-forge: {str(error).strip()}. "
                "Connect to the internet once, or set MOTEWISE_CACHE to a copy of another machine's cache."
            ) from error

    return cached(entry, fill)
