import re
from pathlib import Path

import pytest

from motewise.boards import CHIPS, load_board
from motewise.cluster import choose_methods
from motewise.errors import MotewiseError
from motewise.flash import HEAD, build_bundle, load_site_model
from motewise.flash.bundle import Bundle
from motewise.modelfile import load_model
from motewise.sensors import SENSORS
from motewise.site import load_site, make_site
from motewise.site.template import create_site_file
from motewise.synth import street
from tools.papers.on_nodes import site_of


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "sensor, model", [("readings", None), ("readings", "fuse"), ("switch", None), ("switch", "home"), ("signal", None)]
)
def test_a_new_site_can_be_flashed_as_it_is(shared, tmp_path, sensor, model, chip):
    model, board = model and load_model(shared / f"released/bd53a99/{model}.model"), load_board(chip)
    settings = SENSORS[sensor].initial_settings(street(), board, model)
    create_site_file(make_site(settings | {"board": chip}), tmp_path / "site.toml")
    site = load_site(tmp_path)
    tables = SENSORS[sensor].board_model(site, model)
    for role in (HEAD, *site.node_ids):
        assert Bundle(site, tables, role, board).settings["site"] == site.name
    if sensor == "readings" and model:
        assert sorted(site.sensor.input_names(site)) == sorted(each["name"] for each in model.meta["host"]["sources"])


@pytest.mark.parametrize(
    "sensor, inputs, message",
    [
        ("readings", {}, "needs 1 to 8 inputs"),
        ("readings", {"a": 34}, "input 'a': write its settings in braces"),
        ("readings", {"a": {"pin": 34, "scael": 2}}, "did you mean 'scale'"),
        ("readings", {"a": {"pin": "34"}}, "pin must be a whole number"),
        ("readings", {"a": {"pin": 34}, "A": {"pin": 32}}, "two inputs are named"),
        ("readings", {"a": {"pin": 25}}, "cannot work on GPIO 25; use one of 32, 33, 34, 36"),  # ADC2
        ("readings", {"a": {"pin": 35}}, "battery and 'a' are both GPIO 35"),
        ("readings", {"a": {"function": "none.py:read"}}, "none.py: no such file"),
        ("readings", {"a": {"function": "mine.py:raed"}}, "has no `def raed"),
        ("readings", {"a": {"function": "mine.py:read"}}, "needs numpy, which a board does not have"),
        ("switch", {"a": {"pin": 34, "kind": "door"}}, "cannot work on GPIO 34"),  # no pull resistor
        ("switch", {"a": {"pin": 12}}, "strapping pin"),
        ("switch", {"a": {"pin": 4, "kind": "dor"}}, "did you mean 'door'"),
        ("switch", {"a": {"pin": 4, "high": "on"}}, "low and high are both"),
        ("switch", {"a\tb": {"pin": 4}}, "on one line"),
    ],
)
def test_inputs_that_cannot_work_are_refused(tmp_path, sensor, inputs, message):
    (tmp_path / "mine.py").write_text("import numpy\ndef read():\n    return numpy.pi\n")
    with pytest.raises(MotewiseError, match=message):
        site = site_of([{"inputs": inputs}], sensor)
        model = load_site_model(site, "none")
        build_bundle(site, model, 1, load_board(), methods=choose_methods(model, site, site_folder=tmp_path))


def test_sites_and_models_that_do_not_match_are_refused(shared):
    model = load_model(shared / "released/bd53a99/fuse.model")
    first = model.meta["host"]["sources"][0]["name"]
    for name, message in ("other", "the model has no input 'other'"), (first, "no node has the model's input"):
        with pytest.raises(MotewiseError, match=message):
            build_bundle(site_of([{"inputs": {name: {"pin": 32}}}], "readings"), model, HEAD, load_board())
    with pytest.raises(MotewiseError, match="needs one node with beacon = true"):
        site_of([{"x_m": at, "y_m": 0} for at in range(4)], "signal")
    with pytest.raises(MotewiseError, match="node 2 is not one"):
        site_of([{"inputs": {"a": {"pin": 4}}}, {"sensor": "flow"}], "switch")
    with pytest.raises(MotewiseError, match="flow nodes need a model"):
        load_site_model(site_of([{}], "flow"), "none")


def test_the_readings_example_in_the_docs_is_flashed_with_its_function(tmp_path):
    page = (Path(__file__).parents[3] / "docs/sensors.md").read_text()
    settings, source = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("toml", "python"))
    (tmp_path / "site.toml").write_text(f'key = "{"5a" * 16}"\n{settings}')
    (tmp_path / "air.py").write_text(source)
    site = load_site(tmp_path)
    model = load_site_model(site, "none")
    files = build_bundle(site, model, 1, load_board(), methods=choose_methods(model, site, site_folder=tmp_path))
    assert b"DHT22" in files["extensions/air.mpy"]
