"""MicroPython for the host: the unix port, and the cross compiler. Both work through a per-user cache."""

from motewise.runtimes.cache import cache_folder
from motewise.runtimes.compiler import cross_compile, device_sources, host_arch
from motewise.runtimes.unix import MICROPYTHON_VERSION, micropython_path

__all__ = ["MICROPYTHON_VERSION", "cache_folder", "cross_compile", "device_sources", "host_arch", "micropython_path"]
