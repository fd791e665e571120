"""Rewrites a module's syntax tree without what only the host needs, and with its constants written out."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

Constants = dict[str, int | str]

# MicroPython knows `const`, `micropython.viper` and the pointer types by their spelling, and needs no import.
_KNOWN_BY_SPELLING = "motewise_core.viper"
_FALSE_ON_A_BOARD = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
_CONSTANT_EXPRESSION = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop)


def fold_module(tree: ast.Module, constants_of: Callable[[str], Constants]) -> Constants:
    """Change `tree` in place, and return its constants: the upper-case names that it binds once, to an int or a str.

    `constants_of` gives those of another module, or none if there is no such module.
    """
    _DropTyping().visit(tree)
    bindings = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and not _is_load(node))
    folder = _Folder(dict(_imported_constants(tree, constants_of)))
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if name.isupper() and bindings[name] == 1:
                value = _evaluate(folder.visit(statement).value)
                if type(value) in (int, str):
                    folder.values[name] = value  # type: ignore[assignment]
    folder.visit(tree)
    return {name: value for name, value in folder.values.items() if "." not in name}


def number_parameters(trees: Sequence[ast.Module]) -> None:
    """Call parameters `_0`, `_1`, ..., unless some call names them. A board keeps their names for that alone."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)} | {"self"}
    keywords |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}  # for `**`
    blocks = [tree.body for tree in trees] + [node.body for node in nodes if isinstance(node, ast.ClassDef)]
    for function in (node for block in blocks for node in block if isinstance(node, ast.FunctionDef)):
        inside = [inner for statement in function.body for inner in ast.walk(statement)]
        if any(isinstance(inner, ast.FunctionDef | ast.Lambda | ast.ClassDef) for inner in inside):
            continue  # an inner scope may use the same names
        for number, parameter in enumerate(function.args.args):
            if parameter.arg not in keywords:
                for inner in inside:
                    if isinstance(inner, ast.Name) and inner.id == parameter.arg:
                        inner.id = f"_{number}"
                parameter.arg = f"_{number}"


def _is_load(node: ast.Name | ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Load)


def _imported_constants(tree: ast.Module, constants_of: Callable[[str], Constants]) -> Iterator[tuple[str, int | str]]:
    """By the spelling that this module uses: `NAME`, or `module.NAME`."""
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                local = alias.asname or alias.name
                if not alias.name.isupper():
                    for name, value in constants_of(f"{statement.module}.{alias.name}").items():
                        yield f"{local}.{name}", value
                elif alias.name in (found := constants_of(statement.module)):
                    yield local, found[alias.name]


def _evaluate(expression: ast.expr) -> object:
    match expression:
        case ast.Call(func=ast.Name(id="const"), args=[inner]):
            expression = inner
    if not all(isinstance(node, _CONSTANT_EXPRESSION) for node in ast.walk(expression)):
        return None
    return eval(ast.unparse(expression), {})


class _Folder(ast.NodeTransformer):
    def __init__(self, values: Constants) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._folded(node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name):
            return self._folded(node, f"{node.value.id}.{node.attr}")
        return self.generic_visit(node)

    def _folded(self, node: ast.Name | ast.Attribute, spelling: str) -> ast.AST:
        if spelling not in self.values or not _is_load(node):
            return self.generic_visit(node)
        return ast.parse(repr(self.values[spelling]), mode="eval").body  # so that a minus sign keeps its brackets


class _DropTyping(ast.NodeTransformer):
    """Annotations and docstrings cost a board nothing, but they would keep the imports that they name."""

    def visit_If(self, node: ast.If) -> object:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) in _FALSE_ON_A_BOARD else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> object:
        return None if node.module == _KNOWN_BY_SPELLING else node

    def visit_Expr(self, node: ast.Expr) -> object:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> object:
        return node.value and ast.copy_location(ast.Assign([node.target], node.value), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> object:
        if "micropython.viper" not in map(ast.unparse, node.decorator_list):
            node.returns = None
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
        return self.generic_visit(node)
