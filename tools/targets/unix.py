"""Replays recorded kernel calls on the unix port, whose viper has 64-bit words, or as plain bytecode."""

import io
import json
import struct
from collections.abc import Sequence

from tools.targets.kernels import Buffer, Call, Outcome
from tools.targets.ports import run_unix

_SCRIPT = """
import json, struct
from array import array
with open("buffers", "rb") as source, open("output", "wb") as output:
    for line in open("calls"):
        module, name, arguments, layouts = json.loads(line)
        buffers = [array(typecode, source.read(size)) for typecode, size in layouts]
        kernel = getattr(__import__(module, None, None, [name]), name)
        result = kernel(*[buffers[a[0]] if isinstance(a, list) else a for a in arguments])
        output.write(struct.pack("<q", result or 0))
        for buffer in buffers:
            output.write(buffer)
"""


def replay_on_unix(calls: Sequence[Call], viper: bool = True) -> list[Outcome]:
    """Without viper, every index is checked against its array's bounds."""
    lines = []
    for call in calls:
        arguments = [[a.index] if isinstance(a, Buffer) else a for a in call.arguments]
        layouts = list(zip(call.typecodes, map(len, call.buffers), strict=True))
        lines.append(json.dumps([call.kernel.module, call.kernel.name, arguments, layouts]))
    files = {"calls": "\n".join(lines).encode(), "buffers": b"".join(b for call in calls for b in call.buffers)}
    output = io.BytesIO(run_unix(_SCRIPT, files, viper=viper))
    outcomes = []
    for call in calls:
        (result,) = struct.unpack("<q", output.read(8))
        buffers = tuple(output.read(len(buffer)) for buffer in call.buffers)
        outcomes.append(Outcome(None if call.on_host.result is None else result, buffers))
    return outcomes
