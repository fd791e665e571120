"""Measures what listening costs a node: `python -m tools.benchmark.kernels [--model M] [--recording R] [--pair-m 0.3]`.

Every kernel that a real node calls is counted, with no slice slept through. The default is the starter model on a
synthetic street; a trained model also runs its class network and, with `--policy always`, the zone HMM.
"""

import argparse
import itertools
import json
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from motewise import hmm
from motewise.cluster import choose_methods, node_config
from motewise.recording import open_recording
from motewise.road.models import STARTER, load_road_model
from motewise.spectrum import band_levels, pair_rows
from motewise.synth import Road, street, synthesise
from motewise.zone.training import count_transitions, zone_states
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.targets.chips import run_riscv, run_xtensa
from tools.targets.kernels import Call, recorded_calls
from tools.targets.ports import run_unix, run_wasm

_SAMPLED_CALLS = 18
# A table's rows, with the starts of their kernels' names. Any other kernel gets a row of its own.
_STEPS = {
    "Range and window": ("features.bands.sample_range", "features.bands.window_pair"),
    "FFT": ("features.fft.radix8_pass",),
    "Band power and logarithm": ("features.",),
    "A pair's spectra and sweeps": ("pair.",),
    "Follower": ("follower.",),
    "Classes and Viterbi": ("network.", "decoder."),
}
# The same source runs on the host, to record its calls, and on MicroPython, to be timed.
_LISTENER = """
from array import array
from motewise_core.components import build
from motewise_core.features import front_end
from motewise_core.road.node import make_node

class Listener:
    def __init__(self, model, config):
        signal = model.meta["signal"]
        self.engine = build(config.get("front_end_spec", front_end), signal)
        self.node = make_node(model, config, bytes(16))
        self.words = array("i", range(self.engine.samples))
        self.levels_q4 = array("h", bytes(2 * self.engine.columns))
        self.now_ms = 0

    def step(self):
        self.now_ms += self.node.slice_ms
        self.engine.analyse(self.words, self.levels_q4)
        self.node.hear(self.levels_q4, self.now_ms)
"""
_TIMED = """
import gc, json, os, time
from motewise_core.model import read_model

def measure(listener, audio):
    times_us = []
    allocated = 0
    while audio.readinto(listener.words):
        before = gc.mem_alloc()
        start_us = time.ticks_us()
        listener.step()
        took_us = time.ticks_diff(time.ticks_us(), start_us)
        allocated += gc.mem_alloc() - before
        times_us.append(took_us)
    print(json.dumps([times_us, allocated]))

measure(Listener(read_model(open("model", "rb"), os.stat("model")[6]), json.load(open("config"))), open("audio", "rb"))
"""
# Kernels run as bytecode on this port, where their 32-bit words allocate, so it measures ulab's part alone.
ULAB_ALLOCATION = """
import gc
from motewise_core.features.ulab_fft import UlabEngine

def measure(engine):
    before = gc.mem_alloc()
    for _ in range(50):
        engine.transform()
    print((gc.mem_alloc() - before) / 100)

gc.disable()
measure(UlabEngine(4, [2, 3]))
"""


def instructions(model: Model, config: dict[str, Any], slices: np.ndarray) -> dict[str, Any]:
    """Mean instructions per frame on each chip, by kernel. A kernel's cost is from a sample of its calls."""
    names: dict[str, Any] = {}
    exec(_LISTENER, names)
    listener = names["Listener"](model, config)
    by_kernel: dict[str, list[Call]] = defaultdict(list)
    tallies = []
    with recorded_calls() as calls:
        for words in slices:
            np.asarray(listener.words)[:] = words
            listener.step()
            tallies.append(Counter(str(call.kernel) for call in calls))
            for call in calls:
                by_kernel[str(call.kernel)].append(call)
            calls.clear()
    figures, frames = {}, len(slices) * model.meta["signal"]["slice_frames"]
    for chip, run in (("rv32imc", run_riscv), ("xtensawin", run_xtensa)):
        means = {kernel: _mean_instructions(run, made) for kernel, made in by_kernel.items()}
        per_frame = {kernel: round(means[kernel] * len(by_kernel[kernel]) / frames) for kernel in means}
        busiest = max(sum(means[kernel] * count for kernel, count in tally.items()) for tally in tallies)
        figures[chip] = {"total": sum(per_frame.values()), "busiest_slice": round(busiest), "kernels": per_frame}
    return figures


def _mean_instructions(run: Callable[[Call, bool], tuple[Any, int]], calls: list[Call]) -> float:
    """Calls with the same small arguments and buffer sizes do like work, so sample within each such group."""
    groups = defaultdict(list)
    for call in calls:
        groups[call.arguments, tuple(map(len, call.buffers))].append(call)
    strata = list(groups.values()) if len(groups) <= _SAMPLED_CALLS // 3 else [calls]
    total = 0.0
    for stratum in strata:
        sample = random.Random(0).sample(stratum, min(len(stratum), _SAMPLED_CALLS // len(strata)))
        total += len(stratum) * statistics.mean(run(call, True)[1] for call in sample)
    return total / len(calls)


def unix_epoch(model: Model, config: dict[str, Any], slices: np.ndarray) -> dict[str, Any]:
    """A node's epoch with viper and as bytecode. Each slice takes its best of three runs, to shed other load."""
    files = {"model": model.to_bytes(), "config": json.dumps(config).encode(), "audio": slices.tobytes()}
    figures: dict[str, Any] = {}
    for name in ("viper", "bytecode"):
        runs = [json.loads(run_unix(_LISTENER + _TIMED, files, viper=name == "viper", heap="1m")) for _ in range(3)]
        slice_us = np.min([times_us for times_us, _ in runs], axis=0).mean()
        figures[f"{name}_us"] = round(slice_us * model.meta["signal"]["epoch_slices"], 1)
        if name == "viper":
            figures["allocated_bytes_per_frame"] = runs[0][1] / len(slices) / model.meta["signal"]["slice_frames"]
    return figures | {"ratio": round(figures["bytecode_us"] / figures["viper_us"], 1)}


def _best_s(job: Callable[[], object]) -> float:
    times_s = []
    for _ in range(7):
        start_s = time.process_time()
        job()
        times_s.append(time.process_time() - start_s)
    return min(times_s)


def host_decoding(classes: int, max_vehicles: int, dense: bool = False, steps: int = 100_000) -> dict[str, float]:
    """From the same log-likelihoods to the best path through a zone's states, quantisation included."""
    from hmmlearn.base import BaseHMM

    class Given(BaseHMM):
        def _compute_log_likelihood(self, frames: np.ndarray) -> np.ndarray:
            return frames

    rng = np.random.default_rng(0)
    counts = zone_states(classes, max_vehicles)
    states = len(counts)
    transitions = 0.8 * np.eye(states) + 0.2 / states if dense else count_transitions(counts, [])
    truth = [0]
    for draw in rng.random(steps - 1):
        truth.append(int(transitions[truth[-1]].cumsum()[:-1].searchsorted(draw)))
    frames = rng.normal(size=(steps, states)) + 2 * np.eye(states)[truth]
    peer = Given(states)
    peer.startprob_, peer.transmat_ = np.full(states, 1 / states), transitions

    def ours() -> np.ndarray:
        return hmm.decode(hmm.quantise_costs(frames), hmm.quantise_arcs(transitions))[0]

    ours_s, peer_s = _best_s(ours), _best_s(lambda: peer.decode(frames))
    return {
        "motewise_ns_per_step": round(ours_s / steps * 1e9),
        "hmmlearn_ns_per_step": round(peer_s / steps * 1e9),
        "ratio": round(peer_s / ours_s, 2),
        "agreement": float(np.mean(ours() == peer.decode(frames)[1])),
    }


def measure(model_name: str, recording_path: Path, policy: str, seconds: float) -> dict[str, Any]:
    whole = load_road_model(model_name)
    signal = whole.meta["signal"]
    recording = open_recording(recording_path)
    node_id = recording.node_ids[0]
    samples = signal["frame"] * signal["slice_frames"]
    blocks = itertools.islice(recording.words(node_id, signal), int(seconds * signal["rate_hz"]) // samples)
    words = np.concatenate(list(blocks))[: int(seconds * signal["rate_hz"]) // samples * samples]
    slices, place = words.reshape(len(words) // samples, -1), recording.site.node(node_id)
    model = whole.for_node(node_id)
    config = node_config(node_id, bytes(16), choose_methods(whole, street(), policy), 0, place)
    analyse = pair_rows if place.pair_m else band_levels
    return {
        "instructions_per_frame": instructions(model, config, slices),
        "unix_epoch": unix_epoch(model, config, slices[:160]),
        "ulab_allocated_bytes_per_frame": float(run_wasm(ULAB_ALLOCATION)),
        "host_front_end_us_per_frame": round(_best_s(lambda: analyse(words, signal)) / len(words) * 512e6, 2),
        "host_decoding": {
            "the paper's 6 states": host_decoding(2, 2),
            "35 zone states": host_decoding(3, 4),
            "6 states, every transition": host_decoding(2, 2, dense=True),
        },
    }


def _print_instructions(by_chip: dict[str, Any]) -> None:
    chips = by_chip["rv32imc"], by_chip["xtensawin"]
    print_header("Instructions per 512 samples", "RV32 (C3, C6)", "Xtensa (ESP32, S3)")
    steps = {kernel: _step_of(kernel) for kernel in chips[0]["kernels"]}
    for step in dict.fromkeys(steps.values()):
        sums = (sum(count for kernel, count in chip["kernels"].items() if steps[kernel] == step) for chip in chips)
        print_row(step, *(f"{count:,}" for count in sums))
    print_row("**All kernels**", *(f"**{chip['total']:,}**" for chip in chips))
    print_row("All kernels in the busiest slice", *(f"{chip['busiest_slice']:,}" for chip in chips))


def _step_of(kernel: str) -> str:
    return next((step for step, prefixes in _STEPS.items() if kernel.startswith(prefixes)), kernel)


def _print_timings(figures: dict[str, Any]) -> None:
    epoch = figures["unix_epoch"]
    print_header("Work", "Cost")
    print_row("A node's epoch on the unix port, with viper", f"{epoch['viper_us']:,.0f} µs")
    print_row("The same as bytecode", f"{epoch['bytecode_us']:,.0f} µs")
    print_row("Allocation per frame, integer engine", f"{epoch['allocated_bytes_per_frame']:g} bytes")
    print_row("Allocation per frame, ulab's calls", f"{figures['ulab_allocated_bytes_per_frame']:g} bytes")
    print_row("A frame's levels on the host", f"{figures['host_front_end_us_per_frame']:.1f} µs")
    print_header("Decoding on the host", "Motewise, ns a step", "hmmlearn", "Ratio", "Steps that agree")
    for name, timing in figures["host_decoding"].items():
        times_ns = timing["motewise_ns_per_step"], timing["hmmlearn_ns_per_step"]
        print_row(name[0].upper() + name[1:], *times_ns, f"{timing['ratio']:.1f}", f"{timing['agreement']:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=STARTER)
    parser.add_argument("--recording", type=Path)
    parser.add_argument("--policy", default="thrifty", choices=["thrifty", "always", "paper"])
    parser.add_argument("--pair-m", type=float, help="with no recording: two microphones this far apart")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.recording is None:
            synthesise(scratch, street(pair_m=options.pair_m), Road(minutes=options.seconds / 60))
        figures = measure(options.model, options.recording or Path(scratch), options.policy, options.seconds)
    if options.json:
        print(json.dumps(figures))
        return
    _print_instructions(figures["instructions_per_frame"])
    if not options.pair_m:  # the rest hardly depends on it
        _print_timings(figures)


if __name__ == "__main__":
    main()
