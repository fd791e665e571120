"""Logic that runs unchanged on MicroPython and CPython: no I/O, clock or hardware."""
