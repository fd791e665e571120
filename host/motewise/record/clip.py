"""A short clip of raw audio from one node on a cable, to hear what its microphone hears."""

import binascii
from pathlib import Path
from typing import NamedTuple

from motewise._common.output import refuse_overwrite, whole_file
from motewise.errors import MotewiseError

MAX_SECONDS = 30
_BATCH_BLOCKS = 8  # mpremote reads a long answer ever more slowly, and a board drops what nobody reads
_SAFE_LAG_SAMPLES = 3500  # of the driver's 4864: near that, its estimate of a loss can be a block out


class Clip(NamedTuple):
    duration_s: float  # less than was asked for if the node's RAM ran out
    lost_ms: int  # audio that dropped; the file has silence there
    peak_dbfs: float
    whole: bool  # the node stayed well within its buffer, so nothing can have dropped unnoticed


def record_clip(path: str | Path, seconds: float, port: str | None = None) -> Clip:
    """Write a new 24-bit WAV file, in stereo for a pair. The node stops counting meanwhile, and restarts afterwards."""
    import numpy as np
    import soundfile

    from motewise.flash import connect, find_port

    path = Path(path)
    if not 0 < seconds <= MAX_SECONDS:
        raise MotewiseError(f"--clip is {seconds:g}; give up to {MAX_SECONDS} seconds, or record band levels instead")
    if path.suffix.lower() != ".wav" or path.exists():
        raise MotewiseError(f"{path}: name a new file that ends in .wav")
    refuse_overwrite(path)
    port = find_port(port)
    with connect(port) as board:
        folder = board.installed_folder()
        if folder is None or "rate_hz" not in board.value(
            f"list(__import__('json').load(open('{folder}/config.json')))"
        ):
            raise MotewiseError(f"{port}: this board is not a microphone node; plug in a flashed node")
        board.run(f"import sys\nsys.path.insert(0, {folder!r})")
        board.run(Path(__file__).with_name("clip_agent.py").read_text(encoding="utf-8"))
        rate_hz, channels, count, lag_ms = board.value("facts", f"facts, clip = capture({folder!r}, {float(seconds)})")
        printed = b"".join(board.run(f"send(clip, {at}, {_BATCH_BLOCKS})") for at in range(0, count, _BATCH_BLOCKS))
    try:
        lost_ms, blocks = 0, []
        for _, (lost, checksum, coded) in zip(range(count), map(bytes.split, printed.splitlines()), strict=True):
            data = binascii.a2b_base64(coded)
            if binascii.crc32(data) != int(checksum):
                raise ValueError
            lost_ms += int(lost)
            blocks += [np.zeros(int(lost) * rate_hz // 1000 * channels, np.int32), np.frombuffer(data, "<i4")]
        whole = not lost_ms and lag_ms * rate_hz < 1000 * _SAFE_LAG_SAMPLES
        words = np.concatenate(blocks).reshape(-1, channels)[: round(seconds * rate_hz)]
    except ValueError as error:
        raise MotewiseError(f"{port}: the clip was damaged on its way; check the cable and try again") from error
    with whole_file(path) as draft:
        soundfile.write(draft, words, rate_hz, "PCM_24")
    peak = np.ptp((words >> 8).astype(float), axis=0).max() / 2**24 if len(words) else 0
    return Clip(len(words) / rate_hz, lost_ms, 20 * np.log10(peak) if peak else -np.inf, whole)
