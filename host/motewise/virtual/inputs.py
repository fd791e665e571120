"""Plays a file to the sensors of virtual nodes. A sensor's description names one of these as its `simulator`."""

from collections.abc import Mapping
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.recording import Recording, open_recording
from motewise.site import Site
from motewise.virtual.hardware import Hardware
from motewise.virtual.pulses import TracePlayer
from motewise.virtual.sound import Player


def play_trace(site: Site, nodes: Mapping[int, Hardware], source: Recording | str | Path) -> list[TracePlayer]:
    from motewise.events import read_trace

    if isinstance(source, Recording):
        raise MotewiseError("flow meters cannot play a sound recording; give a file of times and flows")
    trace, players = read_trace(source), []
    for node_id, hardware in nodes.items():
        hardware.meter.pulses_until = player = TracePlayer(trace, site.node(node_id).setting("pulses_per_litre"))
        players.append(player)
    return players


def play_recording(site: Site, nodes: Mapping[int, Hardware], source: Recording | str | Path) -> list[Player]:
    recording = source if isinstance(source, Recording) else open_recording(source, site.classes)
    if not recording.has_audio:
        raise MotewiseError("the recording holds band levels, and virtual microphones need audio")
    players = []
    for node_id, hardware in nodes.items():
        track = recording.node_ids[0] if len(nodes) == len(recording.node_ids) == 1 else node_id
        if track not in recording.node_ids:
            raise MotewiseError(f"the recording has no sound for node {node_id}; use its own site file with --site")
        if site.node(node_id).pair_m and not recording.site.node(track).pair_m:
            raise MotewiseError(
                f"node {node_id} has two microphones, and the recording has no pair_m for it; "
                "give a stereo recording with pair_m in the site file beside it"
            )
        hardware.microphone.sound = player = Player(recording, track)
        players.append(player)
    return players
