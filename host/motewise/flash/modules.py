"""Chooses the modules that a program needs, and compiles them as small as they go."""

import ast
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from motewise.runtimes import cross_compile, device_sources

_PRIVATE = re.compile(r"\b_[A-Za-z]\w*")


def compile_program(arch: str, *modules: str) -> dict[str, bytes]:
    """The .mpy files, by path, of these modules and all that they import."""
    with tempfile.TemporaryDirectory() as scratch:
        sources = {}
        for number, (name, text) in enumerate(shorten_names(_needed_sources(modules)).items()):
            sources[name] = Path(scratch, str(number))
            sources[name].write_bytes(text.encode())
        compiled = cross_compile(arch, sources)
    return {path.relative_to(compiled).as_posix(): path.read_bytes() for path in sorted(compiled.rglob("*.mpy"))}


def _needed_sources(modules: tuple[str, ...]) -> dict[str, str]:
    sources = device_sources()
    paths = {name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): name for name in sources}
    needed: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module in paths and paths[module] not in needed:
            needed[paths[module]] = text = sources[paths[module]].read_text(encoding="utf-8")
            waiting += [module.rpartition(".")[0], *_named_outside(ast.parse(text))]
    return needed


def _named_outside(tree: ast.AST) -> Iterator[str]:
    """Whatever may name something in another module: imports, strings, and attributes of anything but `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) != "self":
            yield node.attr


def _inherits_from_outside(tree: ast.AST) -> bool:
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    known = {node.name for node in classes} | {"Protocol", "Exception", "ValueError"}
    return any(ast.unparse(base) not in known for node in classes for base in node.bases)


def shorten_names(texts: dict[str, str]) -> dict[str, str]:
    """Call each module's private names `_0`, `_1`, ..., and keep the line numbers.

    MicroPython holds every distinct name on its heap for good, so sharing them saves a node about 9 kB.
    A name is left alone if another module could mean it, which includes all those of a subclass's module.
    """
    kept: set[str] = set()
    for text in texts.values():
        tree = ast.parse(text)
        kept.update(_PRIVATE.findall(text if _inherits_from_outside(tree) else " ".join(_named_outside(tree))))

    def shorten(text: str) -> str:
        numbers: dict[str, int] = {}
        return _PRIVATE.sub(
            lambda name: name[0] if name[0] in kept else f"_{numbers.setdefault(name[0], len(numbers))}", text
        )

    return {name: shorten(text) for name, text in texts.items()}
