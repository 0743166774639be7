"""Which part of the package may use which."""

import ast

import pytest

from tests.project.layers import LAYERS
from tests.support.servers import ROOT

PACKAGE = ROOT / "celery_crond"
# The libraries that only some layers may know.
CONFINED = {
    "redis": {"store"},
    "billiard": {"adapters"},
    "celery._state": {"adapters"},
    "celery.app.trace": {"adapters"},
    "celery.app.routes": {"adapters"},
    "celery.utils.quorum_queues": {"adapters"},
    "celery.worker.consumer": {"adapters"},
    "kombu.transport": {"adapters"},
}
DOES_IO = ("socket", "subprocess", "threading", "pathlib", "time", "psutil")
PYTHONS_PRIVATE_NAMES = {"_asdict", "_fields", "_replace", "_current_frames", "_exit"}
OWN_PRIVATE_NAMES = {"_loop", "_jobs", "_is_current"}
CELERYS_DUNDERS = {"__header__", "__trace__"}


def is_within(name, parent):
    return f"{name}.".startswith(f"{parent}.")


def layer_of(name):
    """Raises for a part of the package that has no place in the list."""
    (layer,) = [layer for layer in LAYERS if is_within(name, f"celery_crond.{layer}")]
    return layer


@pytest.fixture(scope="module")
def modules():
    """The name, the layer and the syntax nodes of each module."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        if path not in (PACKAGE / "__init__.py", PACKAGE / "worker" / "__init__.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            found.append((name, layer_of(name), list(ast.walk(ast.parse(path.read_text())))))
    return found


def imports_in(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports(modules):
    """For each import, the module that has it, that module's layer, and what is imported."""
    return [
        (name, layer, imported) for name, layer, nodes in modules for imported in imports_in(nodes)
    ]


def private_names_in(nodes):
    """Those of other objects, as attributes or as the text in a `getattr` or a `hasattr`."""
    for node in nodes:
        name = ""
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            name = node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            name = node.args[1].value if isinstance(node.args[1], ast.Constant) else ""
        if name in CELERYS_DUNDERS or (name.startswith("_") and not name.startswith("__")):
            yield name


def test_imports_point_one_way(modules, imports):
    assert {layer for _, layer, _ in modules} == set(LAYERS)
    upwards = [
        f"{name} imports {imported}"
        for name, layer, imported in imports
        if is_within(imported, "celery_crond")
        and LAYERS.index(layer_of(imported)) < LAYERS.index(layer)
    ]
    assert upwards == []


def test_redis_and_celerys_insides_are_imported_only_where_they_belong(imports):
    strays = [
        f"{name} imports {imported}"
        for name, layer, imported in imports
        for library, layers in CONFINED.items()
        if is_within(imported, library) and layer not in layers
    ]
    assert strays == []


def test_only_the_adapters_use_private_attributes_of_other_libraries(modules):
    uses = [
        f"{name} uses {private}"
        for name, layer, nodes in modules
        for private in private_names_in(nodes)
        if layer != "adapters" and private not in PYTHONS_PRIVATE_NAMES | OWN_PRIVATE_NAMES
    ]
    assert uses == []


def test_schedules_and_runs_import_nothing_that_does_io_or_reads_a_clock(imports):
    found = [
        f"{name} imports {imported}"
        for name, layer, imported in imports
        if layer in ("schedule", "runs") and imported.partition(".")[0] in DOES_IO
    ]
    assert found == []
