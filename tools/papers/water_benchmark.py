"""Trains `motewise events` on WEUSEDTO's 2019 and tests it on 2020, beside a random forest and hmmlearn.

python -m tools.papers.water_benchmark ../shared/data/water [accuracy] [speed] [node] [leaks]
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from sklearn.ensemble import RandomForestClassifier

from motewise.events import LEAK, Confusion, Trace, Trained, classify, from_class, make_trace, read_trace, train_events
from motewise.events.bank import bank_costs, select_sequences, store_bank
from motewise.events.baum_welch import Hmm, baum_welch, flat_start
from motewise.events.features import extract_features, scale_flows
from motewise_core.flow.recogniser import END, MAX_STEPS
from motewise_core.model import Model
from tools.markdown import print_header, print_row
from tools.papers.timing import timed
from tools.papers.water_node import metered, node_answers, play, without_long_rests

TAPS = ("Bidet", "Kitchenfaucet", "Washbasin")
CLASSES = (*TAPS, "Shower", "Washingmachine")
TEST_FROM_S = 1_577_836_800  # 2020-01-01
_ROUNDS = 10
Traces = dict[str, Trace]


def year(trace: Trace, test: bool) -> Trace:
    kept = (trace.times_s >= TEST_FROM_S) == test
    return make_trace(trace.times_s[kept], trace.flows_ml_s[kept], trace.name)


def peer_hmm(hmm: Hmm, **options: Any) -> CategoricalHMM:
    """hmmlearn's model with the same parameters, set to re-estimate the same ones."""
    states, alphabet = hmm.emissions.shape
    peer = CategoricalHMM(states, n_features=alphabet, init_params="", params="te", tol=-np.inf, **options)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = np.eye(states)[0], hmm.transitions, hmm.emissions
    return peer


def _row(name: str, confusion: Confusion) -> None:
    merged = confusion.merged("tap", TAPS)
    print_row(name, *(f"{each:.3f}" for each in (confusion.accuracy, confusion.macro_f1, merged.macro_f1)))


def accuracy(traces: Traces, trained: Trained) -> None:
    print_header("Method", "Accuracy", "Macro-F1", "Macro-F1, taps merged")
    for name, confusion in trained.tested.items():
        _row(f"`{name}`", confusion)
    rows, labels, starts_s = [], [], []
    for label, trace in enumerate(traces.values()):
        uses = from_class(trace, "").uses
        for first, last in zip(uses.first, uses.last, strict=True):
            flows = trace.flows_ml_s[first : last + 1]
            size = (trace.times_s[last] - trace.times_s[first], flows.sum(), flows.mean(), flows.std(), *flows[[0, -1]])
            rows.append((*size, np.abs(np.diff(flows)).mean(), *np.percentile(flows, [0, 25, 50, 75, 100])))
            labels.append(label)
            starts_s.append(trace.times_s[first])
    table, truth, test = np.array(rows), np.array(labels), np.array(starts_s) >= TEST_FROM_S
    forest = RandomForestClassifier(random_state=0).fit(table[~test], truth[~test])
    _row("Random forest", Confusion.of(CLASSES, truth[test], forest.predict(table[test])))
    print(trained.tested["full"])
    uses_named = [(name, use) for name in CLASSES for use in classify(trained.model, year(traces[name], True)).events]
    right = np.array([use.name == name for name, use in uses_named])
    confidence = np.array([use.confidence or 0 for _, use in uses_named])
    litres = np.array([use.volume_l for _, use in uses_named])
    print(f"litres named rightly {litres @ right / litres.sum():.3f}")
    for low, high in (0, 0.6), (0.6, 0.8), (0.8, 1.01):
        band = (confidence >= low) & (confidence < high)
        print(
            f"confidence from {low}: {band.sum()} uses, mean {confidence[band].mean():.2f}, "
            f"right {right[band].mean():.2f}"
        )


def speed(traces: Traces, trained: Trained) -> None:
    """CPU time for the same start, rounds and sequences. hmmlearn gets its faster implementation, "scaling"."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    top_ml_s = trained.model.meta["events"]["top_ml_s"]
    bank, sequences = [], []
    ours_s = theirs_s = worst = 0.0
    for trace in traces.values():
        ((flows_ml_s, bounds),) = from_class(year(trace, False), "").uses.step_blocks(1, MAX_STEPS, 1 << 30)
        _, symbols, bounds = extract_features(scale_flows(flows_ml_s, top_ml_s), bounds)
        start = flat_start(symbols, bounds, 5, END + 1)
        (_, history), spent_s = timed(baum_welch, start, symbols, bounds, rounds=_ROUNDS)
        ours_s += spent_s
        peer = peer_hmm(start, n_iter=_ROUNDS, implementation="scaling")
        theirs_s += timed(peer.fit, symbols[:, None], np.diff(bounds))[1]
        worst = max(worst, np.abs(np.array(history) / np.array(peer.monitor_.history) - 1).max())
        bank.append(baum_welch(start, symbols, bounds, prior=0.5)[0])
        sequences.append(select_sequences(symbols, bounds, np.arange(len(bounds) - 1) % 4 == 0))
    print_header("Job", "CPU s", "hmmlearn's")
    print_row(f"Baum-Welch, equal within {worst:.0e}", f"{ours_s:.3f}", f"{theirs_s:.3f}")
    model = Model("bank", {})
    store_bank(bank, model, "")
    peers = [peer_hmm(hmm) for hmm in bank]
    joined = np.concatenate([symbols for symbols, _ in sequences])
    lengths = np.concatenate([np.diff(bounds) for _, bounds in sequences])
    longest = np.tile(joined, 20)[: 8192 * 100]
    for name, symbols, sizes in ("uses", joined, lengths), ("sequences of 8192", longest, np.full(100, 8192)):
        ours_s = timed(bank_costs, model, "", symbols, np.append(0, np.cumsum(sizes)))[1]
        theirs_s = sum(timed(peer.decode, symbols[:, None], sizes)[1] for peer in peers)
        print_row(f"Viterbi, {len(sizes)} {name}", f"{ours_s:.3f}", f"{theirs_s:.3f}")


def node(traces: Traces, trained: Trained) -> None:
    model = trained.model
    parts = [without_long_rests(year(trace, True)) for trace in traces.values()]
    offsets_s = np.cumsum([0] + [part.times_s[-1] + 70 for part in parts])
    times_s = np.concatenate([part.times_s + offset_s for part, offset_s in zip(parts, offsets_s, strict=False)])
    trace = make_trace(times_s, np.concatenate([part.flows_ml_s for part in parts]))
    print_header("Pulses a litre", "Read late, s", "The host reads", "Same class", "Node's macro-F1", "Volume ratio")
    for pulses_per_litre, late_s in (1000, 0), (450, 0), (450, 0.5):
        readings = metered(trace, pulses_per_litre, late_s)
        for source, given in ("the same pulses", readings), ("the published readings", trace):
            uses = [event for event in classify(model, given).events if event.name != LEAK]
            truth = np.searchsorted(offsets_s - 2, [use.start_s for use in uses]) - 1
            named, volumes_ml = node_answers(model, readings, uses, pulses_per_litre).T
            same = np.mean(named == [CLASSES.index(use.name) for use in uses])
            macro_f1 = Confusion.of(CLASSES, truth[named >= 0], named[named >= 0]).macro_f1
            ratio = volumes_ml[named >= 0].sum() / 1000 / sum(use.volume_l for use in uses)
            print_row(pulses_per_litre, late_s, source, f"{same:.1%}", f"{macro_f1:.3f}", f"{ratio:.3f}")
    played = play(model, np.full(14 * 86_400, 20), 450)
    print(f"14 days of unbroken flow: {len(played.records)} reports; heap in use {played.heap_bytes} bytes")


def leaks(traces: Traces, trained: Trained) -> None:
    """A steady leak is added to the busiest day of all the fixtures together, as a 450 pulse meter would see it."""
    tests = [year(trace, True) for trace in traces.values()]
    for trace in traces.values():
        print(f"{Path(trace.name).name}: {sum(e.name == LEAK for e in classify(trained.model, trace).events)} leaks")
    day = np.bincount(np.concatenate([t.times_s[t.flows_ml_s > 0] // 86_400 for t in tests]).astype(int)).argmax()
    times_s = day * 86_400.0 + np.arange(86_401)
    passed_ml = sum(from_class(trace, "").uses.passed_ml(np.maximum(times_s, trace.times_s[0])) for trace in tests)
    print_header("Leak added for 18 h", "The host finds", "The node finds")
    for leak_ml_s in 0, 0.05, 0.5, 5:
        pulses = np.diff(np.floor(0.45 * (passed_ml + leak_ml_s * np.clip(times_s - times_s[0] - 7200, 0, 64_800))))
        events = classify(trained.model, make_trace(times_s[:-1], pulses / 0.45)).events
        found = [event for event in events if event.name == LEAK]
        records = play(trained.model, pulses, 450).records
        reports = records[records[:, 5] == 1]
        print_row(
            f"{leak_ml_s} mL/s, {64.8 * leak_ml_s:.1f} L",
            f"{sum(e.end_s - e.start_s for e in found) / 3600:.1f} h, "
            f"{sum(e.volume_l for e in found):.1f} L, {len(events) - len(found)} uses",
            f"{reports[:, 1].sum() / 3.6e6:.1f} h, {reports[:, 2].sum() / 1000:.1f} L, "
            f"{len(records) - len(reports)} uses",
        )


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, speed, node, leaks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("water", type=Path, help="the folder of feed_*.MYD.csv")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(parts)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    traces = {name: read_trace(args.water / f"feed_{name}.MYD.csv") for name in CLASSES}
    trained = train_events([from_class(trace, name) for name, trace in traces.items()], test_from_s=TEST_FROM_S)
    for name in args.parts or parts:
        parts[name](traces, trained)


if __name__ == "__main__":
    main()
