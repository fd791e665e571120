"""Recognises activities at home from sensor events, by evidence and ontology reasoning. See docs/activity.md."""

from motewise.activity.conclusions import Conclusions
from motewise.activity.log_files import read_log, read_logs
from motewise.activity.logs import UNKNOWN, Log, make_log
from motewise.activity.ontology import Ontology, example_turtle, read_ontology, reason_over, turtle_of
from motewise.activity.recognising import Answer, Recogniser
from motewise.activity.scores import Scores, score, score_minutes
from motewise.activity.training import held_out_scores, train_activities

__all__ = [
    "UNKNOWN",
    "Answer",
    "Conclusions",
    "Log",
    "Ontology",
    "Recogniser",
    "Scores",
    "example_turtle",
    "held_out_scores",
    "make_log",
    "read_log",
    "read_logs",
    "read_ontology",
    "reason_over",
    "score",
    "score_minutes",
    "train_activities",
    "turtle_of",
]
