"""Rewrites viper kernels as plain Python, for interpreters without viper and as the baseline that viper beats.

A pointer `p` that the kernel moves becomes its array and an index `p_at`, which is how one would write it by hand.
"""

import ast

_ITEM_SHIFTS = {"ptr8": 0, "ptr16": 1, "ptr32": 2}


def is_kernel(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and "micropython.viper" in map(ast.unparse, node.decorator_list)


def without_viper(source: str) -> str:
    """The same module with no viper in it."""
    tree = ast.parse(source)
    kernels = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and is_kernel(node)]
    for kernel in kernels:
        _Rewriter(kernel).rewrite()
    return ast.unparse(tree) if kernels else source


def _called(node: ast.AST | None) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


class _Rewriter(ast.NodeTransformer):
    def __init__(self, kernel: ast.FunctionDef) -> None:
        self.kernel = kernel
        kinds = {argument.arg: ast.unparse(argument.annotation or ast.Name("")) for argument in kernel.args.args}
        moved = {
            ast.unparse(node.targets[0]): _called(node.value)
            for node in ast.walk(kernel)
            if isinstance(node, ast.Assign) and _called(node.value) in _ITEM_SHIFTS
        }
        self.moved = sorted(moved)
        self.shifts = {name: _ITEM_SHIFTS[kind] for name, kind in (kinds | moved).items() if kind in _ITEM_SHIFTS}
        self.addresses: dict[str, str] = {}  # integer variables that hold an address, and the pointer it came from

    def rewrite(self) -> None:
        self.kernel.decorator_list = []
        self.generic_visit(self.kernel)
        self.kernel.body[:0] = [ast.parse(f"{name}_at = 0").body[0] for name in self.moved]

    def _base(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Name):
            return node.id if node.id in self.shifts else self.addresses.get(node.id)
        if isinstance(node, ast.BinOp):
            return self._base(node.left) or self._base(node.right)
        return self._base(node.args[0]) if isinstance(node, ast.Call) and node.args else None

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.stmt]:
        name, base = ast.unparse(node.targets[0]), self._base(node.value)
        if base and isinstance(node.value, ast.Call) and _called(node.value) in _ITEM_SHIFTS:
            argument = node.value.args[0]
            if ast.unparse(argument) == base:
                index = f"{base}_at" if base in self.moved else "0"
            else:
                index = f"({ast.unparse(self.visit(argument))}) >> {self.shifts[name]}"
            return ast.parse(f"{name}_at = {index}" + (f"; {name} = {base}" if name != base else "")).body
        if base:
            self.addresses[name] = base
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _called(node) not in ("int", "uint"):
            return self.generic_visit(node)
        name = ast.unparse(node.args[0])
        if name in self.shifts:
            return _expression(f"{name}_at << {self.shifts[name]}" if name in self.moved else "0")
        value = self.visit(node.args[0])
        return value if _called(node) == "int" else _expression(f"({ast.unparse(value)}) & 0xFFFFFFFF")

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        name, index = ast.unparse(node.value), ast.unparse(node.slice)
        if name in self.moved:
            node.slice = _expression(f"{name}_at" if index == "0" else f"{name}_at + ({index})")
        return node


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
