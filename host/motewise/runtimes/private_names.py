"""Shortens the private attributes of a linked program, since a board keeps each distinct name on its heap."""

import ast
from collections import Counter
from collections.abc import Sequence


def number_attributes(trees: Sequence[ast.Module]) -> None:
    """Call them `_0`, `_1`, ... in each class, if nothing outside the class names them.

    A subclass adds an underscore, so that its own never meet those that it inherits.
    """
    nodes = [node for tree in trees for node in ast.walk(tree)]
    uses = Counter(node.attr for node in nodes if isinstance(node, ast.Attribute))
    named = {node.value for node in nodes if isinstance(node, ast.Constant)}
    named |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    named |= {node.id for each in classes for line in each.body for node in _targets(line)}

    def depth(name: str) -> int:
        bases = [base for each in classes if each.name == name for base in each.bases]
        return max((1 + depth(ast.unparse(base).rpartition(".")[2]) for base in bases), default=0)

    for each in classes:
        own = [node for node in ast.walk(each) if isinstance(node, ast.Attribute) and _is_private(node)]
        counts = Counter(node.attr for node in own)
        names = [name for name, count in counts.items() if count == uses[name] and name not in named]
        for node in own:
            if node.attr in names:
                node.attr = f"_{names.index(node.attr)}" + "_" * depth(each.name)


def _targets(statement: ast.stmt) -> list[ast.Name]:
    if isinstance(statement, ast.FunctionDef):
        return []
    return [node for node in ast.walk(statement) if isinstance(node, ast.Name)]


def _is_private(node: ast.Attribute) -> bool:
    is_own = isinstance(node.value, ast.Name) and node.value.id == "self"
    return is_own and node.attr.startswith("_") and not node.attr.startswith("__")
