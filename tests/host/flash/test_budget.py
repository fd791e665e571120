import io
import itertools
import json
import pickle
import subprocess
import sys
from array import array
from types import SimpleNamespace

import pytest

from motewise.boards import CHIPS, load_board
from motewise.errors import MotewiseError
from motewise.flash import HEAD, build_bundle
from motewise.flash.budget import CHIP_MEMORY, KB, Budget, demand_of
from motewise.flash.bundle import Bundle
from motewise.flash.heap_sizes import object_bytes, reachable
from motewise.modelfile import load_model
from motewise.runtimes.mpy import read_mpy
from motewise.sensors import SENSORS
from motewise.site import make_site
from motewise.synth import street
from motewise_core.zone.fusion import FUSERS
from tests.device.bench import KEY, road_site
from tools.chip.budgets import BOARDS, programs
from tools.chip.memory import largest_model
from tools.targets.ports import run_wasm

METHODS = [{}] + [{"policy": p, "fusion": f} for p, f in itertools.product(("always", "paper"), ("tracks", *FUSERS))]


@pytest.fixture(scope="module")
def trained(shared):
    return load_model(shared / "released/bd53a99/road.model", "road")


def assert_room(budget):
    assert budget.short_bytes == 0
    assert budget.system_free_bytes >= 16 * KB and budget.python_free_bytes >= 12 * KB


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("methods", METHODS, ids=lambda methods: "-".join(methods.values()))
def test_a_node_and_a_head_of_sixteen_fit_every_chip_under_every_policy(trained, methods, chip):
    for role in (1, HEAD):
        assert_room(Bundle(road_site(16, **methods), trained, role, load_board(chip)).budget())


@pytest.mark.parametrize("chip", [name for name, chip in CHIPS.items() if chip.counts_pulses])
def test_a_flow_meter_and_its_head_fit(shared, chip):
    site = make_site({"key": KEY, "node": [{"id": 1, "sensor": "flow"}]})
    for role in (1, HEAD):
        assert_room(Bundle(site, load_model(shared / "released/bd53a99/water.model"), role, load_board(chip)).budget())


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "sensor, fused", [("readings", True), ("readings", False), ("switch", False), ("signal", False)]
)
def test_the_largest_sites_of_the_other_sensors_fit(shared, sensor, fused, chip):
    """Sixteen nodes, with the longest names. The fuse model has eight inputs and a network."""
    board, model = load_board(chip), load_model(shared / "released/bd53a99/fuse.model") if fused else None
    settings = SENSORS[sensor].initial_settings(street(15 if sensor == "signal" else 16), board, model)
    if sensor != "signal" and not fused:
        pins = board.free_pins(SENSORS[sensor].example_pin)[:8]
        states = {"low": "l" * 32, "high": "h" * 32} if sensor == "switch" else {}
        for node in settings["nodes"]:
            node["inputs"] = {f"{node['id']}.{pin}".ljust(32, "n"): {"pin": pin} | states for pin in pins}
    site = make_site(settings | {"key": KEY})
    for role in (1, site.node_ids[-1], HEAD):
        assert_room(Bundle(site, SENSORS[sensor].board_model(site, model), role, board).budget())


def test_flash_refuses_what_will_not_fit_and_names_a_board_that_takes_it(trained):
    model = largest_model(road_site(), trained)
    config = json.loads(build_bundle(road_site(), model, 1, load_board())["config.json"])
    assert sum(config["areas_bytes"]) < CHIP_MEMORY["esp32"].first_area_bytes

    name = "node.follower.gains"
    for extra, cure in ((200, 'board = "esp32s3"'), (40_000, "esp32s3-psram"), (600_000, "no other chip")):
        table = model.tables[name] + array("h", bytes(2 * extra))
        model.add(name, "h", [len(table)], table)
        with pytest.raises(MotewiseError, match=f"node 1 needs [0-9]+ kB more memory than an esp32 has.*{cure}"):
            build_bundle(road_site(), model, 1, load_board())
        if extra == 200:
            assert build_bundle(road_site(), model, 1, load_board("esp32s3"))


@pytest.mark.slow
@pytest.mark.parametrize("title", programs())
def test_each_program_fits_some_board_which_a_refusal_names(trained, title):
    site, role = programs()[title]
    fitting = [name for name in BOARDS if not Bundle(site, trained, role, load_board(name)).budget().short_bytes]
    assert fitting
    for name in set(BOARDS) - set(fitting):
        with pytest.raises(MotewiseError, match=f'board = "{fitting[0]}"') as refusal:
            build_bundle(site, trained, role, load_board(name))
        assert "thrifty" not in str(refusal.value) and "fewer classes" not in str(refusal.value)  # neither would do


FIRST_RELEASE_NODE = """
import pickle, sys
from array import array
from motewise.boards import load_board
from motewise.flash import build_bundle, load_site_model
from motewise.site import make_site
from motewise_core.features import front_end
from motewise_core.node import Node
site = make_site({"key": "5a" * 16, "classes": ["car"], "zone_m": [0, 9], "node": [{"id": 1}]})
model = load_site_model(site, "starter")
node = Node(model.for_node(1), {"id": 1, "key": "00", "policy": "thrifty", "settle_ms": 256}, b"")
objects = [node, front_end(model.meta["signal"]), array("i", range(2048))]
sys.stdout.buffer.write(pickle.dumps((build_bundle(site, model, 1, load_board()), objects)))
"""


class PlainObjects(pickle.Unpickler):
    def find_class(self, module, name):
        return type(name, (), {}) if module.startswith("motewise") else super().find_class(module, name)


def test_the_node_of_the_first_release_does_not_fit(first_release):
    """On the emulated chip it held 86 kB, and crashed."""
    built = subprocess.run([sys.executable, "-c", FIRST_RELEASE_NODE], env=first_release.env, capture_output=True)
    files, objects = PlainObjects(io.BytesIO(built.stdout)).load()
    idle = ("zone.mpy", "ulab_fft.mpy", "head_radio.mpy", "selftest.mpy")
    loaded = [read_mpy(content) for path, content in files.items() if path.endswith(".mpy") and not path.endswith(idle)]
    demand = demand_of(loaded, [], objects, buffer_bytes=1024 + 250 + 3500, dma_blocks=20)
    assert abs(demand.python - 86_000) < 5 * KB
    assert Budget(demand, CHIP_MEMORY["esp32"]).short_bytes > 10 * KB


def test_objects_are_sized_as_a_32_bit_micropython_sizes_them():
    build = """
from array import array
class Thing:
    def __init__(self, size):
        self.a = array("h", size), bytearray(len(size)), [0, 1, 2, len(size)], {1: 1, 2: 2, 3: len(size)}
sizes = [bytes(2 * size) for size in range(1, 257, 4)]
things = lambda: list(map(Thing, sizes))  # with next to no garbage, which this port collects only between scripts
"""
    measure = "import gc\ngc.collect()\nbefore = gc.mem_alloc()\nkept = things()\ngc.collect()\n"
    used_bytes = int(run_wasm(build + measure + "print(gc.mem_alloc() - before)"))
    names = SimpleNamespace()
    exec(build, vars(names))
    assert sum(map(object_bytes, reachable([names.things()]))) == pytest.approx(used_bytes, rel=0.03)
