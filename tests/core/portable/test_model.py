import struct
from array import array
from binascii import crc32
from io import BytesIO

from motewise_core.model import Model, ModelError, read_model


def example():
    model = Model("road", {"classes": ["light", "tr\u00e8s lourd"], "host": {"note": 1}})
    model.add("node.weights", "h", [2, 2], array("h", (-32768, 32767, 0, -1)))
    model.add("node3.weights", "h", [1], array("h", (3,)))
    model.add("node31.weights", "h", [1], array("h", (31,)))
    model.add("head.prior", "i", [1], array("i", (-(1 << 30),)))
    model.add("all.arcs", "B", [3], array("B", (0, 128, 255)))
    return model


def read(content):
    return read_model(BytesIO(content), len(content))


def refusal(content):
    try:
        read(content)
    except ModelError as error:
        return str(error)
    raise AssertionError("accepted")


def contents(model):
    return {name: list(values) for name, values in model.tables.items()}


def test_a_model_survives_the_round_trip():
    model, again = example(), read(example().to_bytes())
    assert (again.kind, again.meta, again.shapes) == (model.kind, model.meta, model.shapes)
    assert contents(again) == contents(model)


def test_every_cut_and_every_damaged_byte_is_refused():
    content = example().to_bytes()
    for at in range(len(content)):
        assert refusal(content[:at])
        assert refusal(content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :])


def test_a_later_format_is_named():
    body = b"MOTE\x09\x00" + example().to_bytes()[6:-4]
    assert "format 9" in refusal(body + struct.pack("<I", crc32(body)))


def test_each_board_gets_its_own_tables_and_the_same_identity():
    model = example()
    assert contents(model.for_node(3)) == {"all.arcs": [0, 128, 255], "node.weights": [3]}
    assert contents(model.for_node(4))["node.weights"] == [-32768, 32767, 0, -1]
    assert sorted(model.for_head().tables) == ["all.arcs", "head.prior"]
    assert "host" not in model.for_head().meta
    assert read(model.for_node(3).to_bytes()).identity() == model.for_head().identity() == model.identity()


def test_rows_are_read_alike_from_memory_and_from_the_stream():
    model = Model("road", {"paged": ["node.rows"]})
    model.add("node.rows", "B", [2, 3], array("B", range(6)))
    content = model.to_bytes()
    for each in model, read_model(BytesIO(content), len(content), array("i", (0,))):
        row, stream, offset = each.open_rows("node.rows", 2)
        stream.seek(offset + 3)
        assert (list(row), list(stream.read(3))) == ([0, 1, 2], [3, 4, 5])
        assert not each.open_rows("node.rows", 3)[0] and not each.open_rows("node.none", 2)[0]
