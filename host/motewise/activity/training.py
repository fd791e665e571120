"""Learns an activity model from labelled logs."""

from collections.abc import Sequence

import numpy as np

from motewise._common.names import fold
from motewise._common.parallel import one_blas_thread
from motewise.activity.features import PAUSE_S, TRACES, Traces, Vocabulary, indices_in, summarise
from motewise.activity.lasting import learn_lasting
from motewise.activity.logs import UNKNOWN, UNLABELLED, Log, Names
from motewise.activity.ontology import Ontology, draft_ontology
from motewise.activity.patterns import episode_pattern, learn_patterns, stream_patterns
from motewise.activity.phase_hmm import fit_phase_hmm
from motewise.activity.recognising import Recogniser
from motewise.activity.scores import Scores, score, score_minutes
from motewise.activity.settings import ActivitySettings, settings_of
from motewise.activity.streams import StreamEvidence
from motewise.activity.training_set import Augmenter, Segment, encode_session, split_sessions
from motewise.activity.weights import fit_weights
from motewise.errors import MotewiseError
from motewise.modelfile import put_table
from motewise.network.floating import row_losses
from motewise_core.model import Model

MAX_ACTIVITIES = 50
_COPIES = 8
_MIN_ROWS, _ENOUGH_ROWS = 30_000, 64_000
_LONG_EVENTS = 16_000  # with more, half as many steps of twice the size lose about 0.001 of accuracy
_MAX_CELLS = 60_000_000  # of the stream network's inputs, at 4 bytes each
_MAX_SAMPLE_EVENTS = 100_000
_EPISODES = 4000
_MAX_STREAM_EVENTS = 20_000
_MIN_DATED_S = 1e8  # smaller times count from a logger's start, so two logs can share them by chance
# The drafted ontology links a sensor to an activity if it fired in this fraction of that activity's sessions, and at
# this fraction of its highest rate in any activity. It is required if it fired in nearly all of several sessions.
_INVOLVED_SESSIONS, _INVOLVED_RATE = 0.3, 0.25
_REQUIRED_SESSIONS, _MIN_SESSIONS = 0.9, 3
_SYMBOL_DROPOUT = 0.3
_CONCURRENT_PROBABILITY = 0.5
_DONE_NATS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25)
_DONE_GAIN = 2.5  # the penalty is fitted on training sessions, where the other evidence is overconfident


def train_activities(logs: Sequence[Log], *, ontology: Ontology | None = None, seed: int = 0) -> Model:
    """A model for streams and whole files. Without `ontology`, one is drafted; `turtle_of(model)` gives its text.

    What was left out, or looks wrong, is in `model.meta["host"]["notes"]`.
    """
    return _train(logs, ontology, seed, False)


@one_blas_thread
def _train(logs: Sequence[Log], ontology: Ontology | None, seed: int, to_score: bool) -> Model:
    """A model that is only `to_score` gives no second activity, and takes fewer steps over a long history."""
    logs, notes = _usable(logs)
    groups = split_sessions(logs)
    vocabulary = Vocabulary.of(logs)
    activities = Names(sorted({name for log in logs for name in _labelled_activities(log)}, key=fold))
    count = len(activities.names)
    if not 2 <= count <= MAX_ACTIVITIES:
        cure = "add logs of another" if count < 2 else "check the activity column, or merge some"
        raise MotewiseError(f"{logs[0].name}: the logs name {count} activities, not 2 to {MAX_ACTIVITIES}; {cure}")
    sessions = [segment for group in groups if len(segment := encode_session(group, vocabulary, activities))]
    drafted = ontology is None
    if ontology is None:
        ontology = _draft(sessions, vocabulary, activities)
    on_object = np.append(ontology.on_object, False)[indices_in(Names(ontology.sensors), vocabulary.sensors.names)]
    settings: ActivitySettings = {
        **vocabulary.settings,
        "activities": activities.names,
        "on_object": on_object.tolist(),
        "notes": notes,
        "drafted": drafted,
    }
    model = Model("activity", {"host": settings})
    ontology.store(model)
    rng = np.random.default_rng(seed)
    augmenter = Augmenter(sessions, vocabulary.sensor_of, rng)
    traces = Traces(vocabulary.sensor_of, on_object)
    _learn_streams(model, augmenter, sum(map(len, sessions)), traces, rng, to_score)
    _learn_episodes(model, augmenter, rng)
    sample = _sample(sessions, rng)
    _learn_hmm(model, sample)
    _learn_progress(model, sessions, sample)
    _learn_patterns(model, sessions)
    learn_lasting(model, logs, vocabulary, activities)
    notes += Recogniser(model).notes
    return model


@one_blas_thread
def held_out_scores(logs: Sequence[Log], *, ontology: Ontology | None = None, seed: int = 0) -> dict[str, Scores]:
    """Train without every fourth session and score those, by "event", "episode" and "minute"; empty if too few."""
    groups = split_sessions(_usable(logs)[0])
    kept = [log for at, group in enumerate(groups) if at % 4 != 3 for log in group]
    held = [log for group in groups[3::4] for log in group]
    if not held or len({fold(name) for log in kept for name in _labelled_activities(log)}) < 2:
        return {}
    recogniser = Recogniser(_train(kept, ontology, seed, True))
    episodes = [
        log.take(events)
        for log in held
        for events in np.split(np.arange(len(log)), np.flatnonzero(np.diff(log.labels[:, 0])) + 1)
    ]
    return {
        "event": score(
            [name for log in held for name in log.truth()], [name for log in held for name in recogniser.live(log)]
        ),
        "episode": score([log.truth()[0] for log in episodes], [recogniser.whole(log).activity for log in episodes]),
        "minute": score_minutes(held, [recogniser.afterwards(log) for log in held]),
    }


def _labelled_activities(log: Log) -> list[str]:
    return [log.activities[at] for at in np.unique(log.labels[log.states >= 0, 0]) if at != UNLABELLED]


def _usable(logs: Sequence[Log]) -> tuple[list[Log], list[str]]:
    """CASAS publishes the task files' events again as one log with other names, which must not be learnt twice."""
    task_times_s = np.concatenate([np.empty(0), *(log.times_s for log in logs if log.is_task)])
    usable, notes = [], []
    for log in logs:
        if not _labelled_activities(log):
            notes.append(f"{log.name} has no labels, and is left out")
        elif not log.is_task and np.isin(log.times_s, task_times_s).mean() > 0.5 and log.times_s[0] > _MIN_DATED_S:
            notes.append(f"{log.name} repeats the task files, and is left out")
        else:
            usable.append(log)
            notes += log.notes
    if not usable:
        cure = "add a column named activity, begin and end marks or a file of activities, or name the files like p01.t3"
        raise MotewiseError(f"{logs[0].name if logs else 'the list of logs'} has no labelled events; {cure}")
    return usable, notes


def _draft(sessions: Sequence[Segment], vocabulary: Vocabulary, activities: Names) -> Ontology:
    shape = (len(vocabulary.sensors.names), len(activities.names))
    events, support, performed = np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
    for segment in sessions:
        counts = np.zeros(shape)
        np.add.at(counts, (vocabulary.sensor_of[segment.symbols], segment.labels[:, 0]), 1)
        events += counts
        support += counts > 0
        performed += counts.any(axis=0)
    rates = events / events.sum(axis=0)
    involved = (support >= _INVOLVED_SESSIONS * performed) & (
        rates >= _INVOLVED_RATE * rates.max(axis=1, keepdims=True)
    )
    required = involved & (support >= _REQUIRED_SESSIONS * performed) & (performed >= _MIN_SESSIONS)
    named = [at for at, name in enumerate(activities.names) if fold(name) != UNKNOWN]
    names = [activities.names[at] for at in named]
    return draft_ontology(vocabulary.sensors.names, names, involved[:, named], required[:, named])


def _sizes(model: Model) -> tuple[int, int]:
    return len(settings_of(model)["cues"]), len(settings_of(model)["activities"])


def _learn_streams(
    model: Model, augmenter: Augmenter, events: int, traces: Traces, rng: np.random.Generator, to_score: bool
) -> None:
    """One network says which activity leads. Another says which are under way together, if two are."""
    symbol_count, count = _sizes(model)
    wanted = max(min(_COPIES * events, _ENOUGH_ROWS) if to_score else _COPIES * events, _MIN_ROWS)
    inputs = np.empty((min(wanted, _MAX_CELLS // (TRACES * symbol_count)), TRACES, symbol_count), np.float32)
    rows = inputs.reshape(len(inputs), -1)
    labels = np.empty((len(inputs), 2), np.int32)
    one_hot = np.eye(count + 1, count, dtype=np.float32)  # UNLABELLED picks the last row, of zeros

    def fill(concurrent: float) -> None:
        share = len(inputs) / events  # a long history is sampled thinly, so that all sessions are covered
        filled = 0
        while filled < len(inputs):
            stream = augmenter.stream(concurrent).take(slice(_MAX_STREAM_EVENTS))
            stream.intervals_s[:1] = np.inf
            chosen = np.flatnonzero(rng.random(len(stream)) < share)[: len(inputs) - filled]
            part = slice(filled, filled + len(chosen))
            traces.run(stream.symbols, stream.intervals_s).take(chosen, axis=0, out=inputs[part], mode="clip")
            labels[part] = stream.labels[chosen]
            filled = part.stop

    def drop_symbols(batch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        kept = (rng.random((len(batch), 1, symbol_count), np.float32) >= _SYMBOL_DROPOUT) / np.float32(
            1 - _SYMBOL_DROPOUT
        )
        batch.reshape(len(batch), TRACES, symbol_count)[:] *= kept
        return batch

    fill(0)
    epochs, rate = (2, 0.02) if events > _LONG_EVENTS else (4, 0.01)
    fit_weights(model, "stream", rows, one_hot[labels[:, 0]], (64,), epochs, rng, drop_symbols, rate=rate)
    if to_score:
        return
    inputs, rows, labels = inputs[:_ENOUGH_ROWS], rows[:_ENOUGH_ROWS], labels[:_ENOUGH_ROWS]
    fill(_CONCURRENT_PROBABILITY)
    together = one_hot[labels].sum(axis=1) * (labels[:, 1:] != UNLABELLED)
    fit_weights(model, "together", rows, together, (32,), 4, rng, loss="logistic")


def _learn_episodes(model: Model, augmenter: Augmenter, rng: np.random.Generator) -> None:
    symbol_count, count = _sizes(model)
    labels = np.arange(_EPISODES) % count
    inputs = np.array([summarise(*augmenter.episode(activity), symbol_count) for activity in labels.tolist()])
    fit_weights(model, "whole", inputs, np.eye(count, dtype=np.float32)[labels], (), 30, rng)


def _sample(sessions: Sequence[Segment], rng: np.random.Generator) -> list[Segment]:
    share = _MAX_SAMPLE_EVENTS / sum(map(len, sessions))
    chosen = [sessions[at] for at in rng.permutation(len(sessions))[: int(share * len(sessions)) + 1]]
    return [segment.take(slice(_MAX_SAMPLE_EVENTS)) for segment in chosen]


def _learn_hmm(model: Model, parts: Sequence[Segment]) -> None:
    hmm = fit_phase_hmm([(part.symbols, part.labels[:, 0]) for part in parts], *_sizes(model))
    put_table(model, "host.order.moves", hmm.transitions.astype(np.float32))
    put_table(model, "host.order.emissions", hmm.emissions.astype(np.float32))


def _learn_progress(model: Model, sessions: Sequence[Segment], sample: Sequence[Segment]) -> None:
    """Fit the penalty on an activity that is already completed. It comes out as zero where activities recur."""
    settings, count = settings_of(model), _sizes(model)[1]
    events = np.array([np.bincount(segment.labels[:, 0], minlength=count) for segment in sessions])
    put_table(model, "host.usual_events", events.sum(axis=0) / (events > 0).sum(axis=0))
    evidence = StreamEvidence(model, Vocabulary(settings), np.empty(0, np.int32))
    losses = np.zeros(len(_DONE_NATS))
    for segment in sample:
        for block in evidence.run(segment.symbols, segment.intervals_s):
            targets = np.eye(count)[segment.labels[block.events, 0]]
            losses += [row_losses("softmax", block.weights - nats * block.done, targets).sum() for nats in _DONE_NATS]
    settings["done_nats"] = _DONE_GAIN * _DONE_NATS[losses.argmin()]


def _learn_patterns(model: Model, sessions: Sequence[Segment]) -> None:
    symbol_count, _ = _sizes(model)
    streams, episodes = [], []
    for segment in sessions:
        # A pattern of two activities at once is no answer.
        labels = np.where(segment.labels[:, 1] == UNLABELLED, segment.labels[:, 0], UNLABELLED)
        streams.append((stream_patterns(segment.symbols, segment.intervals_s > PAUSE_S, symbol_count), labels))
        episodes += [(episode_pattern(run.symbols, symbol_count), run.labels[:1, 0]) for run in segment.episodes()]
    for name, sources in (("stream", streams), ("whole", episodes)):
        table = learn_patterns(sources)
        put_table(model, f"host.{name}.patterns", table[table[:, 2] != UNLABELLED])
