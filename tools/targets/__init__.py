"""Ways to run the core where a board would: MicroPython's unix and WebAssembly ports, and two chip emulators."""
