"""Runs flashed boards on stock MicroPython in an emulator of the whole ESP32."""
