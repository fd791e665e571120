import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from motewise.activity import example_turtle, ontology, reason_over
from motewise.errors import MotewiseError

PREFIXES = "".join(example_turtle().splitlines(keepends=True)[:4])


def indicated(found, sensor):
    return {found.activities[at] for at in found.indicates[found.sensors.index(sensor)]}


def test_the_example_follows_parts_places_and_classes():
    found = reason_over(example_turtle())
    assert indicated(found, "I01") == {"Cook", "Clean"}  # oatmeal is part of the ingredients
    assert indicated(found, "AD1-B") == {"Cook", "Eat", "Clean", "Wash_hands"}  # the last two by their class
    assert indicated(found, "M17") == {"Cook", "Eat", "Clean", "Wash_hands"}  # worktop, kitchen, tap
    assert indicated(found, "M13") == {"Eat", "Phone_Call"}
    needs = {(found.activities[at], *(found.sensors[sensor] for sensor in group)) for at, group in found.requires}
    assert {("Wash_hands", "AD1-B", "AD1-C"), ("Cook", "AD1-A")} <= needs


def test_any_name_survives_drafting():
    sensors, activities = ['door "A". \\', "Küche/1 <x>", "-1."], ["a ; b .", "#two\nlines"]
    involved = np.array([[True, False], [False, True], [True, True]])
    found = reason_over(ontology.draft_ontology(sensors, activities, involved, involved).turtle)
    assert [indicated(found, name) for name in sensors] == [{activities[0]}, {activities[1]}, set(activities)]


def test_a_draft_is_what_the_reasoner_makes_of_its_text():
    rng = np.random.default_rng(0)
    involved = rng.random((7, 4)) < 0.5
    sensors, activities = ["M02", "tap", "Door", "pir hall", "M01", "Küche", "bed"], ["wash", "Cook", "eat", "Bath"]
    draft = ontology.draft_ontology(sensors, activities, involved, involved & (rng.random((7, 4)) < 0.5))
    assert draft.requires and draft == reason_over(draft.turtle)


def test_nothing_is_fetched():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/more.ttl"
        try:
            found = reason_over(f"@base <{url}> .\n{PREFIXES}<> owl:imports <{url}> . <#door> mw:watches :hall .")
            with pytest.raises(MotewiseError, match="not valid Turtle"):
                reason_over(url)
        finally:
            server.shutdown()
    assert found.sensors == ["door"] and "owl:imports" in found.notes[0] and not asked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PREFIXES + ":a mw:watches :b\n:c mw:uses :d .", "home.ttl, line 6: not valid Turtle"),
        (PREFIXES + ':a rdfs:label "open', "not valid Turtle"),
        (PREFIXES + ":a mw:attachTo :b .", "did you mean 'attachedTo'"),
        (PREFIXES + ":a mw:watches :b . :a mw:uses :c .", "contradicts itself"),
        (PREFIXES, "has no mw:Sensor"),
        ('<?xml version="1.0"?><rdf:RDF/>', "Turtle Syntax"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(MotewiseError, match=message):
        reason_over(text, "home.ttl")


def test_endless_inference_is_refused(monkeypatch):
    monkeypatch.setattr(ontology, "_MAX_STEPS", 2000)
    with pytest.raises(MotewiseError, match="limit of 2,000 inferences"):
        reason_over(PREFIXES + "".join(f":p{at} mw:partOf :p{at + 1} .\n" for at in range(100)))
