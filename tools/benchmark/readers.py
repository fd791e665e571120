"""Times the table reader beside pandas, the audio reader beside a whole-file read, and synth, with peak memory.

    python -m tools.benchmark.readers

Every case runs in its own process on generated files. Times are CPU seconds without imports.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tools.benchmark.measuring import measure_code

if TYPE_CHECKING:
    from motewise_core.features.timing import Signal

ROWS = 3_000_000
TABLES = {"numbers": {}, "decimal-commas": {"sep": ";", "decimal": ","}, "iso-dates": {}, "day-first": {}}
AUDIO = {"16k-10min.wav": (16000, 1, 10), "16k-4h.wav": (16000, 1, 240), "96k-stereo-10min.wav": (96000, 2, 10)}


def write_files(folder: Path) -> None:
    import soundfile

    rng = np.random.default_rng(0)
    flows = (rng.integers(0, 2000, 86400) / 10).astype(str)
    clocks = [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in range(86400)]
    spellings: dict[str, Callable[[int, int], str]] = {
        "numbers": lambda day, s: f"{1550000000 + 86400 * day + s},{flows[s]}\n",
        "decimal-commas": lambda day, s: f"{1550000000 + 86400 * day + s};{flows[s].replace('.', ',')}\n",
        "iso-dates": lambda day, s: f"2024-{day // 28 + 1:02}-{day % 28 + 1:02} {clocks[s]},{flows[s]}\n",
        "day-first": lambda day, s: f"{day % 28 + 1:02}/{day // 28 + 1:02}/2024 {clocks[s]},{flows[s]}\n",
    }
    for name, spell in spellings.items():
        with (folder / name).open("w") as stream:
            stream.write("time;flow\n" if "sep" in TABLES[name] else "time,flow\n")
            stream.writelines(spell(*divmod(row, 86400)) for row in range(ROWS))
    for name, (rate_hz, channels, minutes) in AUDIO.items():
        second = rng.integers(-3000, 3000, (rate_hz, channels), np.int16)
        with soundfile.SoundFile(
            folder / name, "w", rate_hz, channels, "PCM_24" if channels > 1 else "PCM_16"
        ) as sound:
            for _ in range(60 * minutes):
                sound.write(second)


def job(path: Path, peer: bool) -> Callable[[], object]:
    if path.name in TABLES:
        import pandas as pd

        from motewise.tables import read_table

        def ours() -> object:
            table = read_table(path)
            return table.times(), table.numbers("flow")

        def theirs() -> object:
            frame = pd.read_csv(path, **TABLES[path.name])  # type: ignore[call-overload]
            dated = path.name in ("iso-dates", "day-first")
            return pd.to_datetime(frame["time"], dayfirst=path.name == "day-first") if dated else frame

        return theirs if peer else ours
    if path.name in AUDIO:
        import soundfile
        import soxr

        from motewise.recording import AudioFile

        def whole() -> object:
            sound, rate_hz = soundfile.read(path, dtype="float32")
            return sound if rate_hz == 16000 else soxr.resample(sound.mean(axis=1), rate_hz, 16000)

        signal: Signal = {"rate_hz": 16000, "frame": 512, "slice_frames": 4, "epoch_slices": 4, "band_edges": []}
        return whole if peer else lambda: sum(map(len, AudioFile(path).words(signal)))
    from motewise.synth import Road, synthesise

    return lambda: synthesise(path, road=Road(minutes=int(path.name.split("-")[1].removesuffix("min"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names hold this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def cost(name: str, peer: bool) -> str:
            setup = f"from tools.benchmark.readers import Path, job; run = job(Path({folder!r}, {name!r}), {peer})"
            measured = measure_code(setup, "run()")
            return f"{measured.cpu_s:.2f} s, {measured.peak_mb:.0f} MB"

        write_files(Path(folder))
        print("| Case | Motewise | Peer |\n|---|---|---|")
        for name in [*TABLES, *AUDIO, "synth-10min", "synth-100min"]:
            if options.only in name:
                peer = "" if name.startswith("synth") else cost(name, True)
                print(f"| {name} | {cost(name, False)} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
