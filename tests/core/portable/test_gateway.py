import struct

from motewise_core.radio import wire
from motewise_core.road import records
from motewise_core.store import journal, telemetry
from tests.core.portable.gateway_doubles import Flash, Vehicle, bare_gateway

ENTROPY = bytes(range(24))
BOOT = ENTROPY[:4]


def command(gateway, kind, counter, payload=b"", boot=BOOT):
    answer = b"".join(gateway.answer(telemetry.encode(kind, boot, counter, payload)))
    return telemetry.decode(answer)[3] if answer else None


def test_a_line_is_the_documented_text():
    line = telemetry.encode(telemetry.GET_STATUS, b"\0\0\0\0", 1)
    assert line == b"#AQAAAAABAAAAiGfOSQ==\n"
    assert telemetry.decode(b"rst:0x1 #\xff" + line[:-1] + b"\r\n") == (1, b"\0\0\0\0", 1, b"")


def test_no_single_bit_error_gives_another_message():
    line = telemetry.encode(telemetry.DROP, BOOT, 0xFEDCBA98, bytes(range(0, 256, 32)))
    message = telemetry.decode(line)
    assert message[2] == 0xFEDCBA98
    for bit in range(8 * len(line)):
        damaged = bytearray(line)
        damaged[bit >> 3] ^= 1 << (bit & 7)
        assert telemetry.decode(bytes(damaged)) in (None, message)


def test_levels_survive_packing():
    for levels_q4 in [0, 2400, 255, 256], [2399, 1, 2048]:
        packed = records.pack_levels(struct.pack("<%dh" % len(levels_q4), *levels_q4))
        assert len(packed) == 6 and records.unpack_levels(packed)[: len(levels_q4)] == levels_q4


def test_a_command_counts_once_and_only_for_this_boot():
    gateway = bare_gateway(Flash(), ENTROPY)
    record = bytes([wire.MODE_RECORD])
    assert command(gateway, telemetry.SET_MODE, 1, record, b"past") is None
    assert command(gateway, telemetry.SET_MODE, 1, record) == b"" and gateway.head.mode == wire.MODE_RECORD
    assert command(gateway, telemetry.SET_MODE, 2, b"\0") == b""
    assert command(gateway, telemetry.SET_MODE, 1, record) is None and gateway.head.mode == wire.MODE_COUNT


def test_the_head_says_nothing_unasked_and_a_mode_lapses():
    gateway = bare_gateway(Flash(), ENTROPY)
    gateway.levels(1, 0, bytes(48))
    assert not gateway.live_line()
    command(gateway, telemetry.SET_MODE, 1, bytes([wire.MODE_RECORD]))
    gateway.levels(1, 0, bytes(48))
    assert gateway.live_line()
    gateway.head.tick(telemetry.LEASE_MS)
    gateway.tick(telemetry.LEASE_MS)
    gateway.levels(1, 0, bytes(48))
    assert not gateway.live_line()


def test_a_pass_takes_six_bytes_and_flash_is_written_once_a_minute():
    sizes = []
    for vehicles in 0, 1:
        flash = Flash()
        gateway = bare_gateway(flash, ENTROPY, 0x3FFFFFFF - 90_000)
        for second in range(1, 241):
            now_ms = (0x3FFFFFFF - 90_000 + 1000 * second) & 0x3FFFFFFF
            if vehicles and second % 6 == 3:
                gateway.passed(Vehicle(now_ms))
            gateway.tick(now_ms)
        assert flash.appends == 4 and gateway.journal.uptime_s == 240
        sizes.append(flash.size(0))
    assert 40 * 6 - 8 <= sizes[1] - sizes[0] <= 40 * 6 + 4


def test_reading_runs_on_from_the_segment_into_the_tail_but_no_further():
    flash = Flash()
    entries = journal.Journal(flash, b"run", b"", 0)
    entries.sync()
    entries.add(90, 5, records.pack_pass(Vehicle(5)))
    assert entries.read(0, 0, 100) == flash.files[0]
    entries.save()
    seen = b"".join(entries.read(0, offset, 7) for offset in range(0, 100, 7))
    assert len(seen) > flash.size(0)
    journal.Journal(flash, b"next", b"", 0)
    assert flash.files[0].startswith(seen)
