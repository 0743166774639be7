"""The package's public names."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import celery_crond
from celery_crond import Control
from tests.support.servers import ROOT

CONTROL_METHODS = [value for name, value in vars(Control).items() if not name.startswith("_")]


def test_only_the_public_names_are_exported():
    names = """Scheduler JobSpec Cron Every Trigger Run current_run locked timeout hold_lock
        current_lock Locker RecoverableLocker RedisLocker FileLocker ProcessProbe Verdict
        enqueue_shell Control signals""".split()
    exported = {name: getattr(celery_crond, name) for name in dir(celery_crond)}
    errors = [exported.pop(name) for name in exported.keys() - names]
    assert sorted(exported) == sorted(names)
    assert all(issubclass(error, BaseException) for error in errors)


@pytest.mark.parametrize("name", celery_crond.__all__)
def test_a_public_name_and_its_methods_have_docstrings_of_their_own(name):
    public = getattr(celery_crond, name)
    members = vars(public).items() if inspect.isclass(public) else ()
    methods = [value for key, value in members if inspect.isfunction(value) and key[0] != "_"]
    assert [item for item in (public, *methods) if not item.__doc__] == []


def test_a_public_functions_docstring_names_each_of_its_options():
    names = "locked timeout hold_lock enqueue_shell Cron Every RedisLocker FileLocker Control"
    with_options = [
        method for method in CONTROL_METHODS if len(inspect.signature(method).parameters) > 2
    ]
    unnamed = [
        f"{function.__name__}: {parameter}"
        for function in (*(getattr(celery_crond, name) for name in names.split()), *with_options)
        for parameter in inspect.signature(function).parameters
        if parameter != "self" and f"{parameter}: " not in function.__doc__
    ]
    assert unnamed == []


def test_what_every_celery_command_imports_is_light():
    command = [sys.executable, "-X", "importtime", "-m", "celery_crond.cli.plugin"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in loaded
    assert not {"redis", "rich", "psutil", "croniter", "filelock"}.intersection(loaded)


def test_a_type_checker_sees_through_the_decorators():
    typed_use = Path(__file__).with_name("typed_use.py")
    command = [sys.executable, "-m", "mypy", typed_use, "--config-file", os.devnull]
    command += ["--strict", "--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache" / "use"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
