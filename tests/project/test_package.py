"""The package as a whole: its layers and its public names."""

import ast
import os
import subprocess
import sys
from importlib.util import resolve_name

import celery_crond
from tests.support.servers import ROOT

# A module imports from its own layer and from those after it. All other modules are the last.
LAYERS = """cli control reports beat worker routes preflight survey added catalog messages locks
    store announce schedule""".split()

TYPED_USE = """
from celery_crond import Cron, JobSpec, current_run, hold_lock, locked, timeout

@locked(by="account")
@timeout("5m")
def bill(account: int, *, dry: bool = False) -> str:
    run = current_run()
    return run.scheduled_at.isoformat() if run else ""

with hold_lock("a") as lock:
    fence: int | None = lock.fence
text: str = bill(1, dry=True)
bill("one")  # type: ignore[arg-type]
good: JobSpec = {"task": "bill", "schedule": Cron("@daily"), "catch_up": "all"}
bad: JobSpec = {"task": "bill", "schedule": 5, "catch_up": "some"}  # type: ignore[typeddict-item]
"""


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_one_way():
    wrong = []
    for path in (ROOT / "celery_crond").rglob("*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for first, second, *_ in (f"{name}.".split(".") for name in imports_of(path)):
            goes_up = first == "celery_crond" and layer_of(second) < layer_of(part)
            if (goes_up and part != "__init__") or (first == "redis" and part != "store"):
                wrong.append(f"{path.name} imports {first}.{second}")
    assert wrong == []


def test_only_the_public_names_are_exported():
    names = """Scheduler JobSpec Cron Every Trigger Run current_run locked timeout hold_lock
        current_lock Locker RecoverableLocker RedisLocker FileLocker ProcessProbe Verdict
        enqueue_shell Control signals""".split()
    exported = {name: getattr(celery_crond, name) for name in dir(celery_crond)}
    errors = [exported.pop(name) for name in exported.keys() - names]
    assert sorted(exported) == sorted(names)
    assert all(issubclass(error, BaseException) for error in errors)


def test_what_every_celery_command_imports_is_light():
    code = "import sys, celery_crond.cli.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"redis", "rich", "psutil", "croniter", "filelock"}.intersection(loaded)


def test_a_type_checker_sees_through_the_decorators():
    command = [sys.executable, "-m", "mypy", "-c", TYPED_USE, "--config-file", os.devnull]
    command += ["--strict", "--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache" / "use"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
