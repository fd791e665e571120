"""Fills the idle slot, verifies it, and switches to it. Until the last rename the old version is untouched."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from motewise.errors import MotewiseError
from motewise.flash.link import Link
from motewise.flash.slots import DATA_FOLDER, ROOT, SLOTS, main_script, slot_of

_CHUNK_BYTES = 4096
_SPARE_BLOCKS = 12  # two for each folder, the drafts, and littlefs's own copying
_DRAFT = f"{ROOT}/main.new"


@dataclass(frozen=True)
class Transfer:
    sent: list[str]
    sent_bytes: int
    unchanged: int
    backup: str | None = None  # where the user's own main.py went


def load_agent(link: Link) -> None:
    link.run(Path(__file__).with_name("agent.py").read_text(encoding="utf-8"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digests(link: Link, slot: str) -> dict[str, str]:
    return {path[len(slot) + 1 :]: digest for path, digest in link.value(f"digests({slot!r})").items()}


def install(
    link: Link, files: Mapping[str, bytes], advance: Callable[[float], None] = lambda fraction: None
) -> Transfer:
    """Needs `load_agent`. The calls to `advance` add up to 1."""
    script = link.main_script()
    old = slot_of(script)
    new = SLOTS[old == SLOTS[0]]
    wanted = {name: _digest(content) for name, content in files.items()}
    running = _digests(link, old) if old else {}
    if old and running == wanted and script == main_script(old):
        link.run(f"prune({new!r})\nmake_folder({DATA_FOLDER!r})")
        return Transfer([], 0, len(files))

    ready = {name for name, digest in _digests(link, new).items() if wanted.get(name) == digest}  # of an earlier try
    link.run(f"prune({new!r},{[f'{new}/{name}' for name in sorted(ready)]!r})")
    missing = [name for name in files if name not in ready]
    _check_room(link, [len(files[name]) for name in missing])
    sent = [name for name in missing if running.get(name) != wanted[name]]
    sent_bytes = sum(len(files[name]) for name in sent)
    copied = [name for name in missing if name not in sent]
    link.run(f"make_folder({DATA_FOLDER!r})\nfor n in {copied!r}:copy('{old}/'+n,'{new}/'+n)")
    for name in sent:
        _send(link, f"{new}/{name}", files[name], lambda size: advance(size / max(1, sent_bytes)))

    backup = None
    if script is not None and script not in map(main_script, SLOTS):
        backup = link.value(f"back_up({_DRAFT!r})")
    _send(link, _DRAFT, main_script(new), lambda size: None)
    if _digests(link, new) != wanted or link.value(f"digest({_DRAFT!r})") != _digest(main_script(new)):
        raise MotewiseError(
            f"{link.port}: files read back wrong, so the board keeps its old program; try again with another cable"
        )
    link.run(f"os.rename({_DRAFT!r},'/main.py')")
    if old:
        link.run(f"prune({old!r})")
    return Transfer(sent, sent_bytes, len(files) - len(sent), backup)


def _check_room(link: Link, sizes: list[int]) -> None:
    free, block_bytes = link.value("free_blocks()")
    needed = _SPARE_BLOCKS + sum(size // (block_bytes - 8) + 1 for size in sizes)  # blocks also hold links
    if needed > free:
        raise MotewiseError(
            f"{link.port}: the board has {free * block_bytes // 1024} kB free and needs {needed * block_bytes // 1024};"
            " remove some of your files with mpremote, or on a head collect its passes with `motewise monitor`"
        )


def _send(link: Link, path: str, content: bytes, advance: Callable[[int], None]) -> None:
    """Deflated and in base64, which takes a fraction of the line time of mpremote's own copy."""
    starts = range(0, max(1, len(content)), _CHUNK_BYTES)
    for at in starts:
        chunk = content[at : at + _CHUNK_BYTES]
        opening = f"f=create({path!r})\n" if at == 0 else ""
        closing = "\nf.close()" if at == starts[-1] else ""
        link.run(f"{opening}put(f,{base64.b64encode(zlib.compress(chunk, 9, wbits=-12))!r}){closing}")
        advance(len(chunk))
