"""Reduces the core and the firmware to what one program uses.

MicroPython keeps every function, global and distinct name that it loads on the heap. So constants are folded, and
definitions and imports that nothing reaches are dropped. Tracebacks keep their true modules, lines and functions.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from motewise.runtimes.compiler import module_name
from motewise.runtimes.folding import Constants, fold_module, number_parameters
from motewise.runtimes.private_names import number_attributes


@dataclass
class LinkedModule:
    path: str  # on the board, such as motewise_core/model.py
    text: str
    imports: set[str]  # the modules that load with it
    outside_imports: set[str]  # those not among the sources
    constants: Constants


def link(sources: Mapping[str, Path], entry_points: Collection[str]) -> dict[str, LinkedModule]:
    """By module name. `sources` are by board path; an entry point is `module:function`.

    `-module:name` leaves that out, for a program whose settings never lead to the place that imports it.
    """
    program = _Program(sources, {each[1:] for each in entry_points if each[0] == "-"})
    for entry_point in entry_points:
        module, _, function = entry_point.partition(":")
        program.need(module, function)
    program.mark()
    modules = {name: module for name, module in sorted(program.needed.items()) if module.prune()}
    number_parameters([module.tree for module in modules.values()])
    if all(name.startswith(("motewise_core", "motewise_device")) for name in modules):  # a user's objects keep theirs
        number_attributes([module.tree for module in modules.values()])
    return {name: module.linked() for name, module in modules.items()}


@dataclass(eq=False)
class _Definition:
    """A part of a module that is kept only if its name is used. One with no name is kept with its owner."""

    name: str | None
    node: ast.AST
    owner: "_Definition | None" = None  # a method's class
    source: str | None = None  # the module that an imported name is from
    live: bool = False


@dataclass
class _Module:
    path: str
    tree: ast.Module
    constants: Constants
    definitions: list[_Definition] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # its globals that live code reads or imports
    imports: set[str] = field(default_factory=set)
    outside_imports: set[str] = field(default_factory=set)

    def prune(self) -> bool:
        """Remove the dead definitions. False for an empty `__init__.py`, which MicroPython does without."""
        _Prune({each.node for each in self.definitions if not each.live}).visit(self.tree)
        return bool(self.tree.body) or not self.path.endswith("__init__.py")

    def linked(self) -> LinkedModule:
        return LinkedModule(
            self.path, _unparse_on_same_lines(self.tree), self.imports, self.outside_imports, self.constants
        )


class _Program:
    """Attributes are matched by name alone, so a method stays if any live code might call it."""

    def __init__(self, sources: Mapping[str, Path], omitted: set[str]) -> None:
        self._omitted = omitted
        self.needed: dict[str, _Module] = {}
        self._sources = sources
        self._paths = {module_name(path): path for path in sources}
        self._parsed: dict[str, _Module] = {}
        self._attributes: set[str] = set()

    def _parse(self, name: str) -> _Module:
        if name not in self._parsed:
            path = self._paths[name]
            tree = ast.parse(self._sources[path].read_bytes(), str(self._sources[path]))
            self._parsed[name] = module = _Module(path, tree, {})  # first, since a package may import from itself
            module.constants = fold_module(tree, self._constants)
            module.definitions = list(_definitions(tree, module.constants))
        return self._parsed[name]

    def _constants(self, name: str) -> Constants:
        return self._parse(name).constants if name in self._paths else {}

    def need(self, name: str, member: str = "") -> set[str]:
        """Keep a module and one of its members, and return the modules that importing them loads."""
        if f"{name}.{member}" in self._paths:
            return self.need(f"{name}.{member}")
        if name not in self._paths or f"{name}:{member}" in self._omitted:
            return set()
        self.needed.setdefault(name, self._parse(name)).used.add(member)
        return {name} | self.need(name.rpartition(".")[0])

    def mark(self) -> None:
        while reached := [
            (module, each)
            for module in self.needed.values()
            for each in module.definitions
            if not each.live and self._is_reached(module, each)
        ]:
            for module, definition in reached:
                definition.live = True
                self._follow(module, definition)

    def _is_reached(self, module: _Module, definition: _Definition) -> bool:
        name = definition.name
        if definition.owner and not definition.owner.live:
            return False
        if name is None or name in module.used:
            return True
        return name in self._attributes and not isinstance(definition.node, ast.alias)

    def _follow(self, module: _Module, definition: _Definition) -> None:
        node = definition.node
        if isinstance(node, ast.alias):
            module.imports |= self._import(module, definition.source, node)
            return
        parts = [*node.bases, *node.decorator_list] if isinstance(node, ast.ClassDef) else [node]
        for inner in (inner for part in parts for inner in ast.walk(part)):
            match inner:
                case ast.Name(id=name, ctx=ast.Load() | ast.Del()):
                    module.used.add(name)
                case ast.Attribute(attr=name):
                    self._attributes.add(name)
                case ast.Constant(value=str(text)):  # for `__import__` and `getattr`
                    self._attributes.add(text)
                    self.need(text)
                case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                    for alias in aliases:
                        self._import(module, getattr(inner, "module", None), alias)

    def _import(self, module: _Module, source: str | None, alias: ast.alias) -> set[str]:
        if (source or alias.name) not in self._paths:
            module.outside_imports.add(source or alias.name)
        if alias.name == "*" and source in self._paths:
            self._parse(source).used.update(each.name for each in self._parse(source).definitions if each.name)
        return self.need(source, alias.name) if source else self.need(alias.name)


def _definitions(tree: ast.Module, constants: Constants) -> Iterator[_Definition]:
    for statement in tree.body:
        match statement:
            case ast.ImportFrom(module=source, names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name
                    yield _Definition(None if name == "*" else name, alias, source=source)
            case ast.Import(names=aliases):
                yield from (_Definition(alias.asname or alias.name.partition(".")[0], alias) for alias in aliases)
            case ast.FunctionDef(name=name):
                yield _Definition(name, statement)
            case ast.ClassDef(name=name, body=members):
                yield (owner := _Definition(name, statement))
                for member in members:
                    optional = isinstance(member, ast.FunctionDef) and not member.name.startswith("__")
                    yield _Definition(member.name if optional else None, member, owner)  # type: ignore[attr-defined]
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in constants or _is_literal(value):
                yield _Definition(name, statement)
            case _:
                yield _Definition(None, statement)


def _is_literal(expression: ast.expr) -> bool:
    return not any(isinstance(node, ast.Call) for node in ast.walk(expression))


class _Prune(ast.NodeTransformer):
    def __init__(self, dead: set[ast.AST]) -> None:
        self._dead = dead

    def visit(self, node: ast.AST) -> ast.AST | None:
        if node in self._dead:
            return None
        self.generic_visit(node)
        if isinstance(node, ast.Import | ast.ImportFrom) and not node.names:
            return None
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body = [ast.Pass(lineno=node.lineno + 1)]  # type: ignore[union-attr]
        return node


def _unparse_on_same_lines(tree: ast.Module) -> str:
    """Each statement becomes one line, and blank lines put it where it began in the source."""
    lines = [line for line in ast.unparse(tree).split("\n") if line]
    before, after = (
        [node for node in ast.walk(each) if isinstance(node, ast.stmt | ast.ExceptHandler)]
        for each in (tree, ast.parse("\n".join(lines)))
    )
    source_lines = {new.lineno: old.lineno for old, new in zip(before, after, strict=True)}
    for statement in after:
        match statement:
            case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple(elts=[_, _, *_]), lineno=number):
                # MicroPython assigns `a, b = c, d` without allocating, unless the right side has brackets.
                lines[number - 1] = lines[number - 1].replace(" = (", " = ", 1).removesuffix(")")
    spaced: list[str] = []
    for number, line in enumerate(lines, 1):
        spaced += [""] * (source_lines.get(number, 0) - len(spaced) - 1) + [line]
    return "\n".join(spaced) + "\n"
