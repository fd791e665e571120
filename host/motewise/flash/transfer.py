"""Fills the idle slot, verifies it, and switches to it. Until the last rename the old version is untouched."""

import base64
import hashlib
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.flash.link import Link
from motewise.flash.slots import DATA_FOLDER, ROOT, SLOTS, is_on_trial, main_script, slot_of, trial_script
from motewise_core.update import paths

_CHUNK_BYTES = 4096
_BLOCK_BYTES, _BLOCK_DIGITS = 1024, 10  # of the agent's `block_digests`
_SPARE_BLOCKS = 12  # two for each folder, the drafts, and littlefs's own copying
_DRAFT = f"{ROOT}/main.new"
_OF_UPDATES = (paths.CALLED, paths.TRY_NEW, *(paths.MAIN_DRAFT + slot[-1] for slot in SLOTS))


@dataclass(frozen=True)
class Transfer:
    sent: list[str]
    sent_bytes: int
    unchanged: int
    backup: str | None = None  # where the user's own main.py went

    def __str__(self) -> str:
        kept = f"; your main.py is kept as {self.backup}" if self.backup else ""
        return f"sent {len(self.sent)} files ({self.sent_bytes / 1024:.1f} kB), {self.unchanged} unchanged{kept}"


def load_agent(link: Link) -> None:
    link.run(Path(__file__).with_name("agent.py").read_text(encoding="utf-8"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def install(
    link: Link, files: Mapping[str, bytes], advance: Callable[[float], None] = lambda fraction: None
) -> Transfer:
    """Needs `load_agent`. The calls to `advance` add up to 1."""
    old, new, transfer = stage(link, files, advance)
    if new == old:
        link.run(f"prune({SLOTS[old == SLOTS[0]]!r})")
        return transfer
    backup = switch(link, main_script(new))
    if old:
        link.run(f"prune({old!r})")
    return replace(transfer, backup=backup)


def stage(
    link: Link, files: Mapping[str, bytes], advance: Callable[[float], None], secrets: Mapping[str, str] = {}
) -> tuple[str | None, str, Transfer]:
    """The slot that boots, and the one that now holds `files`, which is the same if nothing differs.

    `secrets` are settings that the board already has. They are not sent.
    """
    script = link.main_script()
    old = slot_of(script)
    new = SLOTS[old == SLOTS[0]]
    if old and is_on_trial(script):  # which would start the slot that is about to change
        switch(link, script := main_script(old))
    link.run(f"make_folder({DATA_FOLDER!r})\ndiscard(*{_OF_UPDATES!r})")
    names = list(files)
    link.run(f"wanted={[(name, _digest(files[name])) for name in names]!r}")
    whole = list(range(len(names))), len(names)
    running: tuple[list[int], int] = link.value(f"matching({old!r},wanted)") if old else ([], 0)
    if old and running == whole and script == main_script(old):
        return old, old, Transfer([], 0, len(files))

    ready = link.value(f"matching({new!r},wanted)")[0]  # of an earlier try
    link.run(f"prune({new!r},['{new}/'+wanted[n][0] for n in {ready!r}])")
    missing = [at for at in range(len(names)) if at not in ready]
    _check_room(link, [len(files[names[at]]) for at in missing])
    sent = [names[at] for at in missing if at not in running[0]]
    copied = [at for at in missing if at in running[0]]
    link.run(f"for n in {copied!r}:copy('{old}/'+wanted[n][0],'{new}/'+wanted[n][0])")
    pieces = {name: _pieces(link, old, name, files[name], secrets) for name in sent}
    sent_bytes = sum(len(piece) for name in sent for piece in pieces[name] if isinstance(piece, bytes))
    for name in sent:
        _send(link, f"{new}/{name}", pieces[name], lambda size: advance(size / max(1, sent_bytes)))
    if link.value(f"matching({new!r},wanted)") != whole:
        raise _read_back_error(link)
    return old, new, Transfer(sent, sent_bytes, len(files) - len(sent))


def switch(link: Link, script: bytes) -> str | None:
    """Make `script` the board's `main.py`, in one atomic step. Returns the name under which the user's own is kept."""
    present = link.main_script()
    is_ours = present is None or present in map(main_script, SLOTS) or is_on_trial(present)
    backup = None if is_ours else link.value(f"back_up({_DRAFT!r})")
    _write(link, _DRAFT, script)
    link.run(f"os.rename({_DRAFT!r},'/main.py')")
    return backup


def put_on_trial(link: Link, old: str, new: str, new_first: bool) -> str | None:
    """After `stage`: from its next restart, the node runs whichever slot its head accepts. Returns as `switch`."""
    for slot in old, new:
        _write(link, paths.MAIN_DRAFT + slot[-1], main_script(slot))
    if new_first:
        _write(link, paths.TRY_NEW, b"")
    return switch(link, trial_script(old, new))


def _write(link: Link, path: str, content: bytes) -> None:
    _send(link, path, [content], lambda size: None)
    if link.value(f"digest({path!r})") != _digest(content):
        raise _read_back_error(link)


def _read_back_error(link: Link) -> MotewiseError:
    return MotewiseError(
        f"{link.port}: files read back wrong, so the board keeps its old program; try again with another cable"
    )


def _check_room(link: Link, sizes: list[int]) -> None:
    free, block_bytes = link.value("free_blocks()")
    needed = _SPARE_BLOCKS + sum(size // (block_bytes - 8) + 1 for size in sizes)  # blocks also hold links
    if needed > free:
        raise MotewiseError(
            f"{link.port}: the board has {free * block_bytes // 1024} kB free and needs {needed * block_bytes // 1024};"
            " remove some of your files with mpremote, or on a head collect its passes with `motewise monitor`"
        )


def _pieces(link: Link, old: str | None, name: str, content: bytes, secrets: Mapping[str, str]) -> list[bytes | str]:
    """A file as bytes to send, and statements that add what the board already has in its `old` slot."""
    if name == "config.json" and secrets:
        names = {value.encode(): setting for setting, value in secrets.items()}
        parts = re.split(b"(%s)" % b"|".join(map(re.escape, names)), content)
        return [f"f.write(settings({old!r},{names[part]!r})[0])" if part in names else part for part in parts]
    if not old or len(content) < 2 * _BLOCK_BYTES:
        return [content]
    source = f"{old}/{name}"
    blocks = {digest: number for number, digest in enumerate(link.value(f"block_digests({source!r})").split())}
    pieces: list[bytes | str] = []
    start = at = 0
    while blocks and at + _BLOCK_BYTES <= len(content):  # as rsync does, so that a block is found wherever it is
        number = blocks.get(_digest(content[at : at + _BLOCK_BYTES])[:_BLOCK_DIGITS])
        if number is None:
            at += 1
        else:
            pieces += [content[start:at], f"reuse(f,{source!r},{number})"]
            start = at = at + _BLOCK_BYTES
    return [*pieces, content[start:]]


def _send(link: Link, path: str, pieces: list[bytes | str], advance: Callable[[int], None]) -> None:
    """Deflated and in base64, which takes a fraction of the line time of mpremote's own copy."""
    statements, size = [f"f=create({path!r})"], 0
    for piece in pieces:
        if isinstance(piece, str):
            statements.append(piece)
            continue
        for at in range(0, len(piece), _CHUNK_BYTES):
            chunk = piece[at : at + _CHUNK_BYTES]
            if size + len(chunk) > _CHUNK_BYTES:
                link.run("\n".join(statements))
                advance(size)
                statements, size = [], 0
            statements.append(f"put(f,{base64.b64encode(zlib.compress(chunk, 9, wbits=-12))!r})")
            size += len(chunk)
    link.run("\n".join([*statements, "f.close()"]))
    advance(size)
