"""The one model container: versioned, checksummed, plain tables.

    "MOTE" | version u16 | header length u32 | header JSON | tables | CRC-32 of all before it

The header has the model's kind, its settings, and each table's name, array typecode and shape.
Everything is little-endian. A table's name starts with who needs it: `node.` (every node),
`node3.` (node 3, in place of the `node.` table of that name), `head.`, `host.` or `all.`.
"""

import io
import json
import struct
from array import array
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
_MAGIC = b"MOTE"
_PREFIX = "<4sHI"
_ITEM_BYTES = {"b": 1, "B": 1, "h": 2, "i": 4, "f": 4, "d": 8}
_MAX_BYTES = 1 << 28


class ModelError(ValueError):
    """The bytes are not a whole model that this release can read."""


class Model:
    """`meta` holds settings as JSON values; `tables` holds flat arrays, with their `shapes`."""

    def __init__(self, kind: str, meta: "dict[str, Any]") -> None:
        self.kind = kind
        self.meta = meta
        self.tables: dict[str, array] = {}
        self.shapes: dict[str, list[int]] = {}
        self.pages: dict[str, tuple[Any, int]] = {}  # the stream and offset of each table that is not in memory
        self._typecodes: dict[str, str] = {}  # MicroPython's arrays do not tell theirs

    def add(self, name: str, typecode: str, shape: "list[int]", values: array) -> None:
        self.tables[name] = values
        self.shapes[name] = shape
        self._typecodes[name] = typecode

    def open_rows(self, name: str, rows: int) -> "tuple[Any, Any, int]":
        """A copy of the first row of a table of bytes, and a stream and offset from which to read any row.

        The copy is empty unless the table has so many `rows`.
        """
        shape = self.shapes.get(name, ())
        if len(shape) != 2 or shape[0] != rows:
            return b"", None, 0
        stream, offset = self.pages.get(name) or (io.BytesIO(bytes(self.tables[name])), 0)
        row = bytearray(shape[1])
        stream.seek(offset)
        stream.readinto(row)
        return row, stream, offset

    def to_bytes(self) -> bytes:
        names = sorted(self.tables)
        listing = [[name, self._typecodes[name], self.shapes[name]] for name in names]
        header = json.dumps({"kind": self.kind, "meta": self.meta, "tables": listing}).encode()
        body = struct.pack(_PREFIX, _MAGIC, VERSION, len(header)) + header
        body += b"".join(bytes(self.tables[name]) for name in names)
        return body + struct.pack("<I", crc32(body))

    def identity(self) -> int:
        """16 bits that tell models apart. A board's part keeps those of the whole."""
        if "identity" in self.meta:
            return self.meta["identity"]
        return crc32(self.to_bytes()[:-4]) & 0xFFFF

    def for_node(self, node_id: int, with_head: bool = False) -> "Model":
        """The part that one node needs, with its own tables under the `node.` names."""
        renames = (("all.", "all."), ("node.", "node."), ("node%d." % node_id, "node."))
        return self._part(renames + (("head.", "head."),) if with_head else renames)

    def for_head(self) -> "Model":
        return self._part((("all.", "all."), ("head.", "head.")))

    def _part(self, renames: "tuple[tuple[str, str], ...]") -> "Model":
        meta = {key: value for key, value in self.meta.items() if key != "host"}
        meta["identity"] = self.identity()
        part = Model(self.kind, meta)
        for old, new in renames:
            for name, values in self.tables.items():
                if name.startswith(old):
                    part.add(new + name[len(old) :], self._typecodes[name], self.shapes[name], values)
        return part


def read_model(stream: "Any", size_bytes: int, scratch: "array | None" = None) -> Model:
    """Read a model of `size_bytes` from a binary stream, holding no second copy of it.

    Given `scratch`, the tables that `meta["paged"]` names stay in the stream, and `scratch` stands in for each.
    """
    prefix = stream.read(struct.calcsize(_PREFIX))
    if prefix[:4] != _MAGIC or size_bytes > _MAX_BYTES:
        raise ModelError("not a Motewise model")
    _verify(stream, size_bytes)
    _, version, header_bytes = struct.unpack(_PREFIX, prefix)
    if version != VERSION:
        raise ModelError("model format %d; this release reads format %d" % (version, VERSION))
    stream.seek(len(prefix))
    header = json.loads(stream.read(header_bytes))
    model = Model(header["kind"], header["meta"])
    for name, typecode, shape in header["tables"]:
        items = 1
        for side in shape:
            items *= side
        if scratch and name in model.meta.get("paged", ()):
            model.add(name, typecode, shape, scratch)
            model.pages[name] = stream, stream.tell()
            stream.seek(items * _ITEM_BYTES[typecode], 1)
        else:
            model.add(name, typecode, shape, _read_table(stream, typecode, items))
    return model


def _read_table(stream: "Any", typecode: str, items: int) -> array:
    if typecode != "B" and (typecode != "h" or items >> 15):
        return array(typecode, stream.read(items * _ITEM_BYTES[typecode]))
    # A board's large tables are of these types, and it has no room for a copy.
    table: Any = bytearray(items) if typecode == "B" else array("h", range(items))
    stream.readinto(table)
    return table


def _verify(stream: "Any", size_bytes: int) -> None:
    stream.seek(0)
    checksum = 0
    for at in range(0, size_bytes - 4, 512):
        checksum = crc32(stream.read(min(512, size_bytes - 4 - at)), checksum)
    if stream.read(4) != struct.pack("<I", checksum):
        raise ModelError("the model is cut short or damaged (wrong checksum)")
