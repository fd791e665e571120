"""Recordings: a site, each node's audio or band levels, and labels. See docs/files.md."""

from motewise.recording.audio import AUDIO_SUFFIXES, AudioFile
from motewise.recording.folder import LABELS_FILE, Recording, open_recording
from motewise.recording.labels import Label, labels_text, read_labels, write_labels
from motewise.recording.levels import LEVELS_SUFFIX, NOT_HEARD, LevelsFile, LevelsWriter

__all__ = [
    "AUDIO_SUFFIXES",
    "LABELS_FILE",
    "LEVELS_SUFFIX",
    "NOT_HEARD",
    "AudioFile",
    "Label",
    "LevelsFile",
    "LevelsWriter",
    "Recording",
    "labels_text",
    "open_recording",
    "read_labels",
    "write_labels",
]
