"""The user's own clips, in place of generated sound."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from motewise._common.names import fold
from motewise.errors import MotewiseError
from motewise.recording import AUDIO_SUFFIXES, AudioFile
from motewise.synth.sound import RATE_HZ, Rng, normalise_rms, passband

AMBIENT, DISTRACTOR = "ambient", "distractor"
MAX_CLIP_S = 60
_CROSSFADE_SAMPLES = RATE_HZ // 8


class Clips:
    """A folder with a subfolder of audio files for each class, and optionally `ambient` and `distractor`."""

    def __init__(self, folder: Path, classes: list[str]) -> None:
        if not folder.is_dir():
            raise MotewiseError(f"{folder}: no such folder of clips; it needs a subfolder for each class")
        self._files = {
            fold(sub.name): sorted(
                file for file in sub.rglob("*") if file.suffix.lower() in AUDIO_SUFFIXES and file.name[0] != "."
            )
            for sub in folder.iterdir()
            if sub.is_dir()
        }
        missing = [name for name in classes if not self.has(name)]
        # Clips for only some classes would teach a model to tell real sound from generated.
        if missing and (len(missing) < len(classes) or not (self.has(AMBIENT) or self.has(DISTRACTOR))):
            raise MotewiseError(f"{folder / missing[0]} has no audio clips; add WAV or FLAC files for every class")

    def has(self, kind: str) -> bool:
        return bool(self._files.get(fold(kind)))

    def choose(self, rng: Rng, kind: str) -> np.ndarray:
        files = self._files[fold(kind)]
        return _load(files[rng.integers(len(files))])


@lru_cache(maxsize=8)
def _load(path: Path) -> np.ndarray:
    parts = [np.empty(0, np.float32)]
    for block in AudioFile(path).samples(RATE_HZ):
        parts.append(block)
        if sum(map(len, parts)) >= MAX_CLIP_S * RATE_HZ:
            break
    clip = np.concatenate(parts)[: MAX_CLIP_S * RATE_HZ]
    if len(clip) < RATE_HZ // 4 or clip.min() == clip.max():
        raise MotewiseError(f"{path} is silent or shorter than a quarter of a second; remove it from the clips")
    return clip - clip.mean()


def _moving_power(clip: np.ndarray, samples: int) -> np.ndarray:
    """Mean power of each run of `samples` that fits."""
    energy = np.concatenate([[0], np.cumsum(np.square(clip, dtype=np.float64))])
    return (energy[samples:] - energy[:-samples]) / samples


def loudest_rms(clip: np.ndarray) -> float:
    """Over half a second."""
    return float(np.sqrt(_moving_power(clip, min(len(clip), RATE_HZ // 2)).max()))


def as_loop(clip: np.ndarray, samples: int) -> np.ndarray:
    """Repeat or cut a clip to a loop of `samples` with an RMS of 1, fading over every join."""
    fade = np.sin(np.linspace(0, np.pi / 2, _CROSSFADE_SAMPLES, dtype=np.float32))

    def crossfade(part: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [
                part[:_CROSSFADE_SAMPLES] * fade + part[-_CROSSFADE_SAMPLES:] * fade[::-1],
                part[_CROSSFADE_SAMPLES:-_CROSSFADE_SAMPLES],
            ]
        )

    if len(clip) < samples + _CROSSFADE_SAMPLES:
        clip = np.resize(crossfade(clip), samples + _CROSSFADE_SAMPLES)
    return normalise_rms(crossfade(clip[: samples + _CROSSFADE_SAMPLES]))


def pass_spectrum(clip: np.ndarray, samples: int) -> np.ndarray:
    """The loudest part of a recorded pass as a steady loop: the scene adds its own rise and fall."""
    length = min(len(clip), samples + _CROSSFADE_SAMPLES)
    start = int(_moving_power(clip, length).argmax())
    part = clip[start : start + length]
    power = _moving_power(np.pad(part, (RATE_HZ // 4, RATE_HZ // 4 - 1), "reflect"), RATE_HZ // 2)
    level = (part / np.sqrt(np.maximum(power, power.max() / 30))).astype(np.float32)
    return normalise_rms(np.fft.rfft(as_loop(level, samples)) * passband(samples))
