"""The home's ontology: drafted as Turtle, and reasoned over once, which leaves a few plain tables."""

import json
import logging
import re
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import numpy as np

from motewise._common.names import quoted, suggestion
from motewise._common.textfile import read_text
from motewise.activity.logs import Names
from motewise.errors import MotewiseError
from motewise.modelfile import get_table, put_table
from motewise_core.model import Model

if TYPE_CHECKING:
    from rdflib import Graph
    from rdflib.term import Node

MAX_MB = 2
MAX_TRIPLES = 20_000
_MAX_STEPS = 400_000  # a long chain of partOf or sameAs takes cubic time
_MW = "urn:motewise:activity#"
_HOME = "# ---- The home."
_WATCHES_A_PLACE = re.compile(r"^(m|ma|t|ls)\d+$|motion|pir(?![a-z])|occupan|presence|temp|humid|lux|illumin", re.I)


@dataclass
class Ontology:
    """What follows from a Turtle text. Numbers are indices into `sensors` and `activities`."""

    turtle: str
    sensors: list[str]
    activities: list[str]
    on_object: list[bool]
    indicates: list[list[int]]  # for each sensor, its activities
    requires: list[tuple[int, list[int]]]  # an activity, and sensors of which one should fire
    notes: list[str] = field(default_factory=list)

    def store(self, model: Model) -> None:
        put_table(model, "host.ontology", np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8))

    @classmethod
    def stored(cls, model: Model) -> "Ontology":
        return cls(**json.loads(get_table(model, "host.ontology").tobytes()))


def example_turtle() -> str:
    return files(__package__).joinpath("home.ttl").read_text(encoding="utf-8")


def turtle_of(model: Model) -> str:
    return Ontology.stored(model).turtle


def _vocabulary() -> str:
    text = example_turtle()
    return text[: text.index("\n", text.index(_HOME)) + 1]


def draft_ontology(sensors: list[str], activities: list[str], involved: np.ndarray, required: np.ndarray) -> Ontology:
    """Each sensor gets a place or an object of its own. The arrays are bool[sensor, activity].

    So nothing more follows from its links, and it needs no reasoner.
    """
    watches = np.array([bool(_WATCHES_A_PLACE.search(name)) for name in sensors])
    turtle = _draft_turtle(sensors, activities, watches, involved, required)
    rows, columns = (sorted(range(len(names)), key=names.__getitem__) for names in (sensors, activities))
    indicates = [np.flatnonzero(own).tolist() for own in (involved | required)[rows][:, columns]]
    requires = [(activity, [sensor]) for activity, sensor in np.argwhere(required[rows][:, columns].T).tolist()]
    return Ontology(turtle, sorted(sensors), sorted(activities), (~watches[rows]).tolist(), indicates, requires)


def _draft_turtle(
    sensors: list[str], activities: list[str], watches: np.ndarray, involved: np.ndarray, required: np.ndarray
) -> str:
    def term(kind: str, name: str) -> str:
        return f":{kind}_{re.sub('[.~]', lambda mark: f'%{ord(mark[0]):02X}', quote(name, safe=''))}"

    def label(name: str) -> str:
        return f"rdfs:label {json.dumps(name, ensure_ascii=False)}"

    things = np.array([term("near" if place else "with", name) for name, place in zip(sensors, watches, strict=True)])
    lines = [
        "# Drafted from labelled logs. Rename places and objects, join them with mw:partOf, and correct the links.\n"
    ]
    for name, place, thing in zip(sensors, watches, things, strict=True):
        link = "watches" if place else "attachedTo"
        lines.append(f"{term('sensor', name)} a mw:Sensor ; {label(name)} ; mw:{link} {thing} .")
    for name, own, needed in zip(activities, involved.T, required.T, strict=True):
        links = {"happensIn": own & watches, "uses": own & ~watches, "requires": needed}
        statements = [f"mw:{link} {', '.join(things[chosen])}" for link, chosen in links.items() if chosen.any()]
        lines.append(" ;\n    ".join([f"\n{term('activity', name)} a mw:Activity ; {label(name)}", *statements]) + " .")
    return _vocabulary() + "\n".join(lines) + "\n"


def read_ontology(path: str | Path) -> Ontology:
    return reason_over(read_text(Path(path), MAX_MB), str(path))


def reason_over(turtle: str, name: str = "the ontology") -> Ontology:
    """Close the text under OWL 2 RL. Only this text is read: owl:imports is not followed, and no IRI is opened."""
    from rdflib import OWL, RDF, RDFS, Namespace, URIRef

    mw = Namespace(_MW)
    graph = _parse(turtle, name)
    notes = [f"{name}: owl:imports is not followed; paste in what is needed"] * ((None, OWL.imports, None) in graph)
    vocabulary = _parse(_vocabulary(), "the vocabulary")
    terms = sorted({str(term)[len(_MW) :] for term in vocabulary.subjects() if str(term).startswith(_MW)})
    for term in sorted({str(term) for triple in graph for term in triple if isinstance(term, URIRef)}):
        if term.startswith(_MW) and (word := term[len(_MW) :]) not in terms:
            raise MotewiseError(f"{name}: mw:{word[:60]} is not in the vocabulary; {suggestion(word, terms)}")
    for subject, link, value in vocabulary:
        if link != OWL.propertyChainAxiom or (subject, link, None) not in graph:  # a second copy doubles the work
            graph.add((subject, link, value))
    _close(graph, name)

    def members(kind: "Node") -> tuple[Names, dict["Node", int]]:
        called = {}
        for node in graph.subjects(RDF.type, kind):
            labels = sorted((bool(getattr(text, "language", 0)), str(text)) for text in graph.objects(node, RDFS.label))
            if labels or isinstance(node, URIRef):
                called[node] = labels[0][1].strip() if labels else unquote(re.split("[#/]", str(node))[-1])
        names = Names(sorted(called.values()))
        return names, {node: names.find(text) for node, text in called.items()}

    (sensors, sensor_at), (activities, activity_at) = members(mw.Sensor), members(mw.Activity)
    if not sensor_at:
        raise MotewiseError(f"{name} has no mw:Sensor; start from `motewise activity ontology`, or from --draft")
    indicates: list[set[int]] = [set() for _ in sensors.names]
    on_object = [False] * len(sensors.names)
    for node, at in sensor_at.items():
        indicates[at] |= {activity_at[other] for other in graph.objects(node, mw.indicates) if other in activity_at}
        on_object[at] |= (node, mw.attachedTo, None) in graph
    requires = {
        (at, tuple(sorted({sensor_at[other] for other in graph.subjects(mw.observes, thing) if other in sensor_at})))
        for node, at in activity_at.items()
        for thing in graph.objects(node, mw.requires)
    }
    needs = [(at, list(group)) for at, group in sorted(requires) if group]
    return Ontology(turtle, sensors.names, activities.names, on_object, list(map(sorted, indicates)), needs, notes)


def _parse(turtle: str, name: str) -> "Graph":
    from rdflib import Graph

    if re.match(r"\s*(<\?xml|<rdf:|Prefix\()", turtle):
        raise MotewiseError(f"{name} is not Turtle; in Protégé, choose Save as and then Turtle Syntax")
    logging.getLogger("rdflib").addHandler(logging.NullHandler())  # it logs a traceback for each odd literal
    try:
        graph = Graph().parse(data=turtle + "\n", format="turtle", publicID="file:///home")
    except Exception as error:  # the parser also fails with IndexError, AssertionError and RecursionError
        place = f"{name}, line {error.lines + 1}" if hasattr(error, "lines") else name
        why = getattr(error, "_why", "it ends too early, or is nested too deeply")
        raise MotewiseError(f"{place}: not valid Turtle ({why}); correct it") from None
    if len(graph) > MAX_TRIPLES:
        raise MotewiseError(f"{name} has more than the limit of {MAX_TRIPLES:,} statements; keep to one home")
    return graph


def _close(graph: "Graph", name: str) -> None:
    from owlrl import OWLRL_Semantics
    from rdflib import OWL

    class Reasoner(OWLRL_Semantics):
        steps = 0

        def store_triple(self, triple: tuple["Node", "Node", "Node"]) -> None:
            if triple[1] == OWL.sameAs and triple[0] == triple[2]:  # true of everything, and half of the work
                return
            self.steps += 1
            if self.steps > _MAX_STEPS:
                cure = "shorten its chains of partOf, subClassOf or sameAs"
                raise MotewiseError(f"{name} takes more than the limit of {_MAX_STEPS:,} inferences; {cure}")
            super().store_triple(triple)

    reasoner = Reasoner(graph, False, False, False)
    try:
        reasoner.closure()
    except ValueError as error:
        raise MotewiseError(f"{name} cannot be reasoned over ({quoted(str(error))}); correct it") from None
    if reasoner.error_messages:
        clash = " ".join(re.sub(r"\S*#", "", min(reasoner.error_messages)).split())[:200]
        raise MotewiseError(f"{name} contradicts itself: {clash}; check which way round its statements are")
