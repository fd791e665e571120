"""MicroPython firmware: connects the core to microphone, radio, flash and sleep."""
