"""Each import path in the released docs is still the home of its code, and does not forward to another."""

import ast
import inspect
import pkgutil
import re

from tests.release.docs import examples, pages

# Paths that the docs abbreviate, and names that their prose places in a module.
IN_PROSE = {
    "motewise.activity": "make_log read_ontology reason_over turtle_of Conclusions score held_out_scores",
    "motewise.events": "make_trace from_labels",
    "motewise.events.bank": "train_bank store_bank bank_costs",
    "motewise.fuse": "train_readings apply_readings",
    "motewise.locate": "Prior Readings Sensors load_field",
    "motewise.modelfile": "load_model",
    "motewise.record": "record record_clip terminal_keys",
    "motewise.runtimes": "micropython_path cross_compile",
    "motewise_core.evidence": "discount conflict distance support",
}


def documented(folder):
    paths = {f"{module}.{name}" for module, names in IN_PROSE.items() for name in names.split()}
    for text in pages(folder).values():
        paths.update(re.findall(r"\bmotewise(?:_core|_device)?(?:\.\w+)+", text))
    for code in examples(folder).values():
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("motewise"):
                paths.update(f"{node.module}.{alias.name}" for alias in node.names)
        paths.update(f"motewise.{name}" for name in re.findall(r"\blocate\.\w+", code))
    return paths


def is_defined_in(value, module):
    return f"{getattr(value, '__module__', '')}.".startswith(f"{module}.")


def is_at_home(path):
    value = pkgutil.resolve_name(path)
    if inspect.ismodule(value):
        return value.__name__ == path and any(is_defined_in(member, path) for member in vars(value).values())
    return not callable(value) or is_defined_in(value, path.rpartition(".")[0])


def test_documented_paths_are_real_homes(first_release):
    paths = documented(first_release.folder)
    assert {"motewise_core.tracker.Tracker", "motewise.jit.compiled", "motewise.locate.solve_sparse"} < paths
    assert [path for path in sorted(paths) if not is_at_home(path)] == []


def test_a_name_that_is_only_imported_is_not_at_home():
    assert not is_at_home("motewise.modelfile.Model")
