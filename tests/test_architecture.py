"""The rules of docs/architecture.md, checked on the source."""

import ast
import collections
import graphlib
from pathlib import Path

import pytest

import weak_disentangle as wd

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "weak_disentangle"
ORDER = (
    *("__main__", "cli", "judge", "api", "training", "uses", "export", "runs", "comparison"),
    *("report", "engine", "settings", "methods", "probe", "scores", "backbones", "networks"),
    *("supervision", "data", "datasets", "judgements", "io", "theory"),
    *("files", "storage", "errors", "__init__"),
)
SOURCES = {path: ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}


def imported(tree):
    """The dotted names that a module imports from the package, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1:] for name in names if name.startswith("weak_disentangle."))


def test_imports_point_down():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path, tree in SOURCES.items()
        for name in imported(tree)
        if name != ["__version__"]
        and ORDER.index(name[0]) < ORDER.index(Path(path.relative_to(PACKAGE).parts[0]).stem)
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for type checking alone."""
    modules = {
        path.relative_to(PACKAGE).with_suffix("").as_posix().removesuffix("/__init__"): tree
        for path, tree in SOURCES.items()
    }

    def module_of(name):
        return next(filter(modules.get, ("/".join(name[:n]) for n in range(len(name), 0, -1))), "")

    graph = {module: set(map(module_of, imported(tree))) for module, tree in modules.items()}
    graphlib.TopologicalSorter(graph).prepare()  # Its error lists a circle.


def test_no_private_module_of_another_library_is_imported_before_it_is_needed():
    private = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path, tree in SOURCES.items()
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom) and "._" in ast.unparse(node)
    ]
    assert not private


def test_no_two_classes_have_one_name():
    names = collections.Counter(
        node.name
        for tree in SOURCES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_nothing_reaches_into_anothers_private_attributes():
    reaching = [
        f"{path.relative_to(PACKAGE)}:{node.lineno} {node.attr}"
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_replace", "_asdict", "_fields")  # A named tuple's public ones.
        and node.attr != "_is_gcs_disabled"  # TFDS's one switch for staying offline.
        and not (isinstance(node.value, ast.Name) and node.value.id in ("self", "cls"))
    ]
    assert not reaching


@pytest.mark.parametrize("folder", ["configs", "examples"])
def test_files_that_users_copy_import_public_names_only(folder):
    for path in (ROOT / folder).rglob("*.py"):
        private = [
            name for name in imported(ast.parse(path.read_text())) if name[0] not in wd.__all__
        ]
        assert not private, path


def test_the_manual_lists_every_public_name():
    manual = (ROOT / "docs/python.md").read_text()
    assert not [name for name in wd.__all__ if f"`{name}" not in manual or not getattr(wd, name)]
